"""Drives the jostle command as a user would."""

import csv
import io
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import networks
import torch
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
JOSTLE = Path(os.environ.get("JOSTLE_PROGRAM", ROOT / "build" / "bin" / "jostle"))
FIXTURES = ROOT / "build" / "fixtures"
PHOTOGRAPHS = ROOT.parent / "shared" / "imagenet-sample"


def jostle(*arguments, status=0):
    done = subprocess.run(
        [JOSTLE, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell or None


@dataclass
class Run:
    folder: Path
    log: str = ""
    table: str = ""

    @property
    def device(self):
        return self.summary["study"].get("run", {}).get("devices", ["cpu"])[0]

    @property
    def summary(self):
        def reject(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads((self.folder / "summary.json").read_text(), parse_constant=reject)

    def rows(self, *options):
        table = csv.DictReader(io.StringIO(jostle("export", self.folder, *options).stdout))
        return [{name: number_or_text(cell) for name, cell in row.items()} for row in table]

    def replay(self, what, suffix, point, trial):
        path = self.folder.with_suffix(suffix)
        options = [f"--point={point}", f"--trial={trial}", f"--device={self.device}"]
        jostle("replay", self.folder, *options, what, path)
        return path

    def faults(self, point=0, trial=0):
        path = self.replay("--faults", ".csv", point, trial)
        with path.open() as file:
            return [
                (row["tensor"], int(row["index"]), int(row["bit"])) for row in csv.DictReader(file)
            ]

    def weights(self, point=0, trial=0):
        path = self.replay("--weights", ".safetensors", point, trial)
        return {name: tensor.clone() for name, tensor in load_file(path).items()}


def bits_of(tensor):
    """The stored bit patterns, as unsigned NumPy integers."""
    signed = {1: torch.int8, 2: torch.int16, 4: torch.int32}[tensor.element_size()]
    return tensor.contiguous().view(signed).numpy().view(f"u{tensor.element_size()}").ravel()


def is_plausible(count, tries, probability):
    """Within 4.5 standard deviations of a binomial's mean."""
    return (
        abs(count - tries * probability) <= 4.5 * (tries * probability * (1 - probability)) ** 0.5
    )


class Workspace:
    def __init__(self, folder, counter):
        self.folder, self.counter = folder, counter

    def fresh(self, suffix=""):
        return self.folder / f"{next(self.counter)}{suffix}"

    def model(self, model, *inputs, batch=None):
        return networks.export(model, inputs, self.fresh(".pt2"), batch)

    def data(self, **tensors):
        path = self.fresh(".data")
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
        return path

    def study(self, model="convnet", data=None, device="cpu", **keys):
        """A name stands for one of the fixtures, with its data."""
        if isinstance(model, str):
            model, data = FIXTURES / f"{model}.pt2", data or FIXTURES / f"{model}.safetensors"
        given = {"seed": 1, "trials": 3, **keys}
        study = {key: value for key, value in given.items() if value is not None}
        study["model"] = {"path": str(model), **study.pop("model_keys", {})}
        study["data"] = {"path": str(data), **study.pop("data_keys", {})}
        study["run"] = {"devices": [device], **study.get("run", {})}
        path = self.fresh(".json")
        path.write_text(json.dumps(study))
        return path

    def run_file(self, study, out=None, *options):
        out = out or self.fresh()
        done = jostle("run", study, "--out", out, *options)
        return Run(out, done.stderr, done.stdout)

    def run(self, *arguments, **keys):
        return self.run_file(self.study(*arguments, **keys))

    def refusal(self, *arguments, **keys):
        out = self.fresh()
        done = jostle("run", self.study(*arguments, **keys), "--out", out, status=2)
        assert not out.exists()
        return done.stderr


def eager_scores(logits, labels, clean=None):
    scores = {
        "top1": (logits.argmax(1) == labels).double().mean().item(),
        "top5": (logits.topk(5).indices == labels[:, None]).any(1).double().mean().item(),
        "loss": torch.nn.functional.cross_entropy(logits.double(), labels).item(),
    }
    if clean is not None:
        scores["mismatch"] = (logits.argmax(1) != clean.argmax(1)).double().mean().item()
    return scores


def assert_scores(row, expected, loss=1e-4, share=1e-9):
    for name, value in expected.items():
        limit = loss * max(1, abs(value)) if name == "loss" else share
        assert abs(row[name] - value) <= limit, (name, row[name], value)


def assert_rewrites_keep_nonfinite(space, files, keys, precision):
    def nonfinite(**settings):
        run = space.run(*files, **keys, run={"precision": precision, **settings})
        return [row["nonfinite"] for row in run.rows()]

    plain = nonfinite(rewrites=False)
    assert min(plain) == 0 < max(plain), precision
    assert nonfinite(lockstep=1) == plain, precision
    assert nonfinite(lockstep=2) == plain, precision
