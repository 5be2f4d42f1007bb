"""Times each kind's kernel alone against a copy of as many bytes."""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import networks
import torch
from runs import BINARIES, default_device
from safetensors.torch import save_file
from torch import Tensor, nn
from workloads import PERTURBATIONS, Workload, write_study

KINDS: dict[str, dict[str, Any]] = {
    "table": PERTURBATIONS["table"],
    "scale": {"kind": "scale", "factor": 1.1},
    "gaussian": {"kind": "gaussian", "sigma": 0.05},
    "gaussian_channel_max": {"kind": "gaussian", "sigma": 0.05, "mode": "channel_max"},
    "uniform": {"kind": "uniform", "amplitude": 0.05},
    "lognormal": {"kind": "lognormal", "sigma": 0.05},
    "prune_random": {"kind": "prune", "amount": 0.5},
    "prune_magnitude": {"kind": "prune", "amount": 0.5, "method": "magnitude"},
    "quantize_int8": {"kind": "quantize", "format": "int8", "per": "channel"},
    "quantize_fp8": {"kind": "quantize", "format": "fp8"},
    "reram": {"kind": "reram"},
    "pcm": {"kind": "pcm", "time": 86400, "compensated": False},
    "pcm_compensated": {"kind": "pcm", "time": 86400, "compensated": True},
    "mask": {"kind": "mask", "path": "mask.safetensors"},
    "function": {"kind": "function", "path": "function.pt2", "noise": "normal"},
    "table_rare": {"kind": "table", "values": [2, 1], "probabilities": [1e-6, "rest"]},
    "bit_flip_one": {"kind": "bit_flip", "count": 1},
    "bit_flip_1e-7": {"kind": "bit_flip", "rate": 1e-7},
    "bit_flip_1e-4": {"kind": "bit_flip", "rate": 1e-4},
    "stuck_at_int8_1e-4": {"kind": "stuck_at", "value": 1, "rate": 1e-4, "format": "int8"},
    "cells_1e-4": {"kind": "cells", "format": "int8", "matrix": [["rest", 1e-4], [1e-4, "rest"]]},
}


class Noisy(nn.Module):
    def forward(self, weight: Tensor, noise: Tensor) -> Tensor:
        return weight + 0.05 * weight.abs().sqrt() * noise


def write_files(model: nn.Module, folder: Path) -> None:
    masks = {name: torch.rand_like(w) for name, w in model.named_parameters() if w.dim() > 1}
    save_file(masks, folder / "mask.safetensors")
    function = torch.export.export(Noisy(), (torch.rand(4), torch.rand(4)))
    torch.export.save(function, folder / "function.pt2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["squeezenet1_1", "resnet18", "vit_base_patch16_224"]
    )
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--lockstep", type=int, default=1, help="trials in each launch")
    options = parser.parse_args()
    for model in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            folder, workload = Path(scratch), Workload(model, 1, "fp32")
            network, inputs, labels = networks.build(workload)
            networks.export(network, inputs, labels, folder)
            write_files(network, folder)
            study = workload.study(folder, options.device, lockstep=options.lockstep)
            paths = [
                write_study(folder / f"{name}.json", {**study, "perturb": [kind]})
                for name, kind in KINDS.items()
            ]
            print(model, flush=True)
            subprocess.run([BINARIES / "jostle_kernel_bench", *paths], check=True)


if __name__ == "__main__":
    main()
