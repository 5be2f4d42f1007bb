"""Turns a user's model and data into the files that the program reads.

torch is imported inside the functions, since the command starts through this package too.
"""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._program import BadInputError

if TYPE_CHECKING:
    from torch import Tensor, nn

NOT_INPUTS = ("labels", "continuation")


@contextmanager
def for_inference(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    # A Hugging Face model's cache is no tensor, so it cannot be an output.
    config: Any = getattr(model, "config", None)
    caches = getattr(config, "use_cache", False)
    try:
        model.eval()
        if caches:
            config.use_cache = False
        yield
    finally:
        for module, training in modes.items():
            module.training = training
        if caches:
            config.use_cache = caches


def export(
    model: nn.Module,
    example: Tensor | Sequence[Tensor] | Mapping[str, Tensor],
    path: str | PathLike[str],
    dynamic_axes: Sequence[int] = (0,),
) -> Path:
    """Saves the model in eval mode as a .pt2 archive, and leaves it as it was.

    `example` is a batch of inputs: one tensor, several in order, or several by name.
    """
    import torch

    weight = next(model.parameters(), torch.zeros(()))

    def two_of(batch: Tensor) -> Tensor:
        # Export takes an axis of length one for a constant.
        pair = torch.cat([batch[:1], batch[:1]]).to(weight.device)
        return pair.to(weight.dtype) if pair.is_floating_point() else pair

    given = [example] if isinstance(example, torch.Tensor) else example
    named = {name: two_of(x) for name, x in given.items()} if isinstance(given, Mapping) else {}
    ordered = () if isinstance(given, Mapping) else tuple(map(two_of, given))
    shapes: Any = torch.export.ShapesCollection()
    for tensor in (*ordered, *named.values()):
        shapes[tensor] = {
            axis: torch.export.Dim.AUTO for axis in dynamic_axes if axis < tensor.dim()
        }
    with for_inference(model), torch.no_grad():
        torch.export.save(
            torch.export.export(model, ordered, named, dynamic_shapes=shapes), Path(path)
        )
    return Path(path)


def contents_of(archive: Path) -> object:
    """What an archive computes. Its bytes also hold addresses, which differ between exports."""
    with zipfile.ZipFile(archive) as members:
        names = sorted(members.namelist())
        graph = members.read(next(name for name in names if name.endswith("models/model.json")))
        return (
            [
                members.getinfo(name).CRC
                for name in names
                if "/weights/" in name or "/constants/" in name
            ],
            json.loads(graph, object_hook=lambda fields: {**fields, "metadata": None}),
        )


def name_tensors(batch: Any) -> dict[str, Tensor]:
    import torch

    if isinstance(batch, Mapping):
        return {
            "labels" if name == "label" else name: torch.as_tensor(x) for name, x in batch.items()
        }
    if not isinstance(batch, tuple | list):
        return {"inputs": torch.as_tensor(batch)}
    if len(batch) not in (1, 2):
        raise BadInputError("data must be inputs, (inputs, labels), or a dict of tensors by name.")
    return name_tensors(batch[0]) | ({"labels": torch.as_tensor(batch[1])} if batch[1:] else {})


def gather(data: Any) -> dict[str, Tensor]:
    import torch
    from torch.utils.data import DataLoader, Dataset

    if isinstance(data, Dataset):
        data = DataLoader(data, batch_size=256)
    batches = [name_tensors(batch) for batch in (data if isinstance(data, DataLoader) else [data])]
    if not batches:
        raise BadInputError("the data has no samples.")
    tensors = {}
    for name in batches[0]:
        parts = [batch[name].detach().cpu() for batch in batches]
        if len({part.shape[1:] for part in parts}) > 1:
            raise BadInputError(f"batches of '{name}' differ in shape. Pad them all to one length.")
        # The copy also parts labels from inputs that they are a view of.
        tensors[name] = torch.cat(parts).contiguous()
    return tensors


def example_from(tensors: Mapping[str, Tensor], has_choices: bool) -> Tensor | dict[str, Tensor]:
    inputs = {
        name: tensor.flatten(0, 1) if has_choices else tensor
        for name, tensor in tensors.items()
        if name not in NOT_INPUTS
    }
    return inputs["inputs"] if list(inputs) == ["inputs"] else inputs
