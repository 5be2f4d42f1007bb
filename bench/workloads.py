"""What the benchmarks run: models, data and perturbations, the same for jostle and its rivals."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

FACTORS = [0.5, 0.9, 1.0, 1.1, 2.0]
PROBABILITIES = [0.01, 0.09, 0.8, 0.09, 0.01]
LATE_LAYER = "layer4.1.conv2.weight"
SPARSE_RATE = 1e-7

Fault = Literal["table", "one_flip", "late_layer", "sparse_flips"]

PERTURBATIONS: dict[Fault, dict[str, Any]] = {
    "table": {"kind": "table", "values": FACTORS, "probabilities": PROBABILITIES, "targets": "*"},
    "one_flip": {"kind": "bit_flip", "count": 1},
    "late_layer": {"kind": "gaussian", "sigma": 0.05, "targets": LATE_LAYER},
    "sparse_flips": {"kind": "bit_flip", "rate": SPARSE_RATE},
}


@dataclass(frozen=True)
class Workload:
    model: str
    samples: int
    precision: str
    fault: Fault = "table"

    def __str__(self) -> str:
        fault = "" if self.fault == "table" else f", {self.fault.replace('_', ' ')}"
        return f"{self.model} x {self.samples}, {self.precision}{fault}"

    def study(self, folder: Path, device: str, **run: Any) -> dict[str, Any]:
        return {
            "seed": 1,
            "trials": 100_000_000,
            "model": {"path": str(folder / "model.pt2")},
            "data": {"path": str(folder / "data.safetensors")},
            "run": {"devices": [device], "precision": self.precision, **run},
            "perturb": [PERTURBATIONS[self.fault]],
        }


ROWS = {
    "1": Workload("squeezenet1_1", 1, "tf32"),
    "2": Workload("resnet18", 1, "tf32"),
    "3": Workload("resnet18", 1, "fp16"),
    "4": Workload("resnet18", 8, "tf32"),
    "5": Workload("resnet18", 256, "tf32"),
    "6": Workload("resnet18", 256, "fp16"),
    "7": Workload("resnet18", 256, "fp32"),
    "8": Workload("resnet50", 256, "fp16"),
    "9": Workload("vit_base_patch16_224", 64, "fp16"),
    "10": Workload("resnet18", 256, "fp32", "one_flip"),
    "late": Workload("resnet18", 256, "tf32", "late_layer"),
    "sparse": Workload("resnet18", 8, "fp32", "sparse_flips"),
}


def find(name: str) -> Workload:
    """A row's name, or "model:samples:precision" with an optional ":fault"."""
    if name in ROWS:
        return ROWS[name]
    model, samples, precision, *given = name.split(":")
    fault = next(known for known in PERTURBATIONS if known == (given or ["table"])[0])
    return Workload(model, int(samples), precision, fault)


def write_study(path: Path, study: dict[str, Any]) -> Path:
    path.write_text(json.dumps(study))
    return path
