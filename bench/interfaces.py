"""Times what surrounds a run: the Python call, image loading, export, merge, report and check."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networks
import torch
import torchvision
from runs import BINARIES, default_device, print_header, print_row
from workloads import PERTURBATIONS, Workload, write_study

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
import jostle


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: object) -> str:
    run = partial(subprocess.run, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return f"{seconds(lambda: run([BINARIES / 'jostle', *map(str, arguments)])):.2f} s"


def time_results(folder: Path) -> None:
    networks.export(torch.nn.Linear(8, 4), torch.randn(4, 8), torch.arange(4), folder)
    print_header("Trials", "run, two shards", "merge", "export", "report", "check")
    for trials in (1000, 100_000, 1_000_000):
        study = Workload("", 4, "fp32").study(folder, default_device(), lockstep=64) | {
            "trials": trials
        }
        path, out = write_study(folder / "study.json", study), folder / str(trials)
        print_row(
            f"{trials:,}",
            " + ".join(
                command("run", path, "--out", out / str(i), "--shard", f"{i}/2") for i in range(2)
            ),
            command("merge", out / "0", out / "1", "--out", out / "all"),
            command("export", out / "all"),
            command("report", out / "all"),
            command("check", out / "all", "--against", out / "all"),
        )


def time_images(folder: Path, source: Path, counts: list[int]) -> None:
    """The model only averages each channel, so the whole run is a bound on loading."""
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    jostle.export(model, torch.zeros(2, 3, 224, 224), folder / "mean.pt2")
    photographs = sorted(
        path for path in source.resolve().rglob("*") if path.suffix.lower() in (".jpg", ".jpeg")
    )
    print_header("Images", "jostle run", "DataLoader", "Peak memory")
    for count in counts:
        images = folder / f"images{count}"
        for number in range(count):
            (link := images / str(number % 3) / f"{number}.jpg").parent.mkdir(
                parents=True, exist_ok=True
            )
            link.symlink_to(photographs[number % len(photographs)])
        study = {
            "model": {"path": "mean.pt2"},
            "data": {"path": images.name, "preset": "imagenet"},
        }
        ours = command(
            "run", write_study(folder / "study.json", study), "--out", folder / f"out{count}"
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        dataset = torchvision.datasets.ImageFolder(
            images, torchvision.models.ResNet18_Weights.DEFAULT.transforms()
        )
        loader = torch.utils.data.DataLoader(dataset, 64, num_workers=len(os.sched_getaffinity(0)))
        print_row(
            f"{count:,}",
            ours,
            f"{seconds(partial(sum, (1 for _ in loader))):.2f} s",
            f"{peak:.1f} GiB",
        )


def time_python(folder: Path) -> None:
    """What the call adds does not grow with the trials, so a short study shows it."""
    os.environ["JOSTLE_PROGRAM"] = str(BINARIES / "jostle")
    print_header("Images", "jostle run", "jostle.run")
    for samples in (8, 256):
        workload = Workload("resnet18", samples, "auto")
        model, inputs, labels = networks.build(workload)
        networks.export(model, inputs, labels, folder)
        path = write_study(
            folder / "study.json", workload.study(folder, default_device()) | {"trials": 2}
        )
        call = partial(
            jostle.run,
            folder / "model.pt2",
            (inputs, labels),
            perturb=PERTURBATIONS["table"],
            trials=2,
            progress=False,
        )
        print_row(
            samples,
            command("run", path, "--out", folder / f"python{samples}"),
            f"{seconds(call):.2f} s",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder with some JPEG files")
    parser.add_argument("--images", type=int, nargs="+", default=[500, 5000, 50_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_images(Path(scratch), options.photographs, options.images)
        time_results(Path(scratch))
        time_python(Path(scratch))


if __name__ == "__main__":
    main()
