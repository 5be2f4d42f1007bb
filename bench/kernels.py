"""Times each kind's kernel alone against a copy of as many bytes."""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import networks
from runs import BINARIES, default_device
from workloads import PERTURBATIONS, Workload, write_study

KINDS: dict[str, dict[str, Any]] = {
    "table": PERTURBATIONS["table"],
    "scale": {"kind": "scale", "factor": 1.1},
    "gaussian": {"kind": "gaussian", "sigma": 0.05},
    "gaussian_channel_max": {"kind": "gaussian", "sigma": 0.05, "mode": "channel_max"},
    "uniform": {"kind": "uniform", "amplitude": 0.05},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "vit_base_patch16_224"])
    parser.add_argument("--device", default=default_device())
    options = parser.parse_args()
    for model in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            folder, workload = Path(scratch), Workload(model, 1, "fp32")
            networks.export(*networks.build(workload), folder)
            study = workload.study(folder, options.device)
            paths = [
                write_study(folder / f"{name}.json", {**study, "perturb": [kind]})
                for name, kind in KINDS.items()
            ]
            print(model, flush=True)
            subprocess.run([BINARIES / "jostle_kernel_bench", *paths], check=True)


if __name__ == "__main__":
    main()
