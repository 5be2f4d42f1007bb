"""Writes a study, and follows the program while it runs."""

from __future__ import annotations

import filecmp
import json
import math
import shutil
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _inputs
from ._program import BadInputError, locate, raise_for
from ._results import Results

if TYPE_CHECKING:
    from torch import nn

Table = Mapping[str, Any]
PATH_KEYS = ("path", "labels", "faults", "data", "classes")


def as_document(value: Any, key: str = "") -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: as_document(item, name) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return [as_document(item) for item in value]
    if isinstance(value, str | PathLike) and key in PATH_KEYS:
        return str(Path(value).resolve())
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def keep(path: Path, write: Callable[[Path], object], same: Callable[[Path, Path], bool]) -> Path:
    """Writes the file, but never over one that earlier results were made from."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        write(fresh := Path(scratch) / path.name)
        if not path.exists() or not (path.parent / "results.sqlite").exists():
            fresh.replace(path)
        elif not same(fresh, path):
            raise BadInputError(
                f"{path.parent} holds results for a different {path.stem}. Use another folder."
            )
    return path


def write_inputs(
    model: Any, data: Any, example: Any, tables: Table, out: Path
) -> tuple[Table, Table]:
    from safetensors.torch import save_file

    if isinstance(data, str | PathLike):
        data = {"path": data}
    if not (isinstance(data, Mapping) and isinstance(data.get("path"), str | PathLike)):
        tensors = _inputs.gather(data)
        if example is None:
            example = _inputs.example_from(
                tensors, tables.get("score", {}).get("task") == "multiple_choice"
            )
        data = {
            "path": keep(
                out / "data.safetensors",
                lambda path: save_file(tensors, path),
                lambda a, b: filecmp.cmp(a, b, shallow=False),
            )
        }
    if isinstance(model, str | PathLike):
        return {"path": model}, data
    if example is None:
        raise BadInputError(
            "with data in files, give example=, a batch of inputs to export the model with."
        )
    path = keep(
        out / "model.pt2",
        lambda path: _inputs.export(model, example, path),
        lambda a, b: _inputs.contents_of(a) == _inputs.contents_of(b),
    )
    return {"path": path}, data


def follow(arguments: Sequence[object], progress: bool) -> str:
    """Returns the closing table."""
    from tqdm.auto import tqdm

    program, environment = locate()
    table = []
    with (
        tempfile.TemporaryFile("w+") as log,
        tqdm(unit=" trials", disable=not progress) as bar,
        # In a group of its own it gets one signal from Ctrl-C, from here, in a notebook too.
        subprocess.Popen(
            [program, *map(str, arguments), "--events"],
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=environment,
            process_group=0,
        ) as process,
    ):
        assert process.stdout is not None
        try:
            for line in process.stdout:
                if line.startswith("{"):
                    event = json.loads(line)
                    bar.total = event["total"]
                    bar.update(event["done"] - bar.n)
                else:
                    table.append(line)
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
        status = process.wait()
        log.seek(0)
        raise_for(status, log.read())
    return "".join(table)


def run(
    model: nn.Module | str | PathLike[str],
    data: Any,
    *,
    perturb: Table | Sequence[Table] = (),
    trials: int | None = None,
    out: str | PathLike[str] | None = None,
    example: Any = None,
    output: str | int | None = None,
    progress: bool = True,
    url: str | None = None,
    token_file: str | PathLike[str] | None = None,
    tls_ca: str | PathLike[str] | None = None,
    **tables: Any,
) -> Results:
    """Runs a study, here or on the service at `url`.

    `data` is a tensor, (inputs, labels), a dict of tensors, a Dataset, a DataLoader, a path, or a
    study's [data] table. Further keywords are the study's other keys, such as seed=1 or
    run={"precision": "fp16"}. Without `out`, the results last as long as the returned object.
    """
    folder = Path(tempfile.mkdtemp(prefix="jostle-") if out is None else out).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        model_table, data_table = write_inputs(model, data, example, tables, folder)
        study = {
            **tables,
            "trials": trials,
            "model": {**model_table, "output": output},
            "data": data_table,
            "perturb": [perturb] if isinstance(perturb, Mapping) else perturb,
        }
        service = {"url": url, "token-file": token_file, "tls-ca": tls_ca}
        options = [f"--{name}={value}" for name, value in service.items() if value]
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch) / "study").write_text(json.dumps(as_document(study)))
            try:
                table = follow(
                    ["submit" if url else "run", path, "--out", folder, *options], progress
                )
            except BadInputError as error:
                raise BadInputError(str(error).removeprefix(f"{path}: ")) from None
    except BaseException:
        if out is None:
            shutil.rmtree(folder)
        raise
    results = Results(folder, table)
    if out is None:
        weakref.finalize(results, shutil.rmtree, folder, ignore_errors=True)
    return results
