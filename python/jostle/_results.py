"""A folder of results, as Python objects."""

from __future__ import annotations

import io
import json
import tempfile
from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._program import call

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from torch import Tensor


class Results:
    def __init__(self, folder: str | PathLike[str], table: str = "") -> None:
        self.folder = Path(folder).resolve()
        self.summary: dict[str, Any] = json.loads((self.folder / "summary.json").read_text())
        self._table = table

    def __repr__(self) -> str:
        return self._table or f"Results({str(self.folder)!r})"

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each trial."""
        import pandas

        return pandas.read_csv(io.StringIO(call("export", self.folder)))

    def plot(self, metric: str | None = None, x: str | None = None, ax: Axes | None = None) -> Axes:
        """The metric against a swept key, with 95% intervals and the clean score."""
        from matplotlib import pyplot

        metric = metric or self.summary["headline"]
        x = x or next(iter(self.summary["columns"]), "")
        lines = defaultdict(list)
        for point in filter(lambda point: "metrics" in point, self.summary["points"]):
            scores = point["metrics"][metric]
            shown = scores if "interval" in scores else scores["quantiles"][2]
            others = ", ".join(
                f"{key} {value}" for key, value in point["values"].items() if key != x
            )
            figures = (shown.get("mean", shown.get("value")), *shown["interval"])
            lines[others].append((point["values"].get(x, "all trials"), *map(float, figures)))

        ax = ax or pyplot.subplots()[1]
        for label, points in lines.items():
            across, centre, low, high = zip(*points, strict=True)
            named = any(isinstance(value, str) for value in across)
            places = list(map(str, across)) if named else across
            (line,) = ax.plot(places, centre, "o" if named else "o-", label=label)
            ax.vlines(places, low, high, color=line.get_color())
            if not named and 0 < 100 * min(across) <= max(across):
                ax.set_xscale("log")
        ax.axhline(float(self.summary["clean"][metric]), linestyle=":", color="grey", label="clean")
        ax.set(xlabel=x, ylabel=f"{'mean' if shown is scores else 'median'} {metric}")
        ax.legend()
        return ax

    def state_dict(self, point: int = 0, trial: int = 0) -> dict[str, Tensor]:
        """The weights that a trial ran with."""
        return self._replay("--weights", point, trial, "cpu")

    def outputs(self, point: int = 0, trial: int = 0, device: str | None = None) -> Tensor:
        """The model's output for all the data under a trial, by default on the first GPU if any."""
        import torch

        device = device or ("cuda:0" if torch.cuda.is_available() else "cpu")
        return self._replay("--outputs", point, trial, device)["outputs"]

    def check(
        self, against: Results | str | PathLike[str] | None = None, **options: object
    ) -> None:
        """Raises JostleError if `jostle check` finds a regression. Options are its own."""
        if against is not None:
            options["against"] = against.folder if isinstance(against, Results) else against
        call("check", self.folder, *(f"--{name}={value}" for name, value in options.items()))

    def _replay(self, what: str, point: int, trial: int, device: str) -> dict[str, Tensor]:
        from safetensors.torch import load

        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "replayed"
            call(
                "replay",
                self.folder,
                f"--point={point}",
                f"--trial={trial}",
                f"--device={device}",
                what,
                path,
            )
            return load(path.read_bytes())
