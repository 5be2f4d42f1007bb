"""Times `jostle run` from outside, as a user would."""

import json
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import write_study

BINARIES = Path(__file__).resolve().parents[1] / "build" / "bin"


def default_device() -> str:
    return "cuda:0" if shutil.which("nvidia-smi") else "cpu"


def gpu_mebibytes() -> int:
    if default_device() == "cpu":
        return 0
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query))


@dataclass
class Timing:
    rate: float
    first_result: float
    mebibytes: int
    summary: dict[str, Any]


@contextmanager
def running(study: dict[str, Any], out: Path) -> Iterator[subprocess.Popen[str]]:
    """Enters once the first result is stored, and interrupts the run on the way out."""
    path = write_study(out.with_suffix(".json"), study)
    command = [str(BINARIES / "jostle"), "run", str(path), "--out", str(out)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        log = []
        for line in process.stderr:
            log.append(line)
            if " trials, " in line:
                break
        else:
            raise RuntimeError("".join(log))
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def time_study(study: dict[str, Any], seconds: float | None) -> Timing:
    """For that long after its first result, or else to its end."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        idle = gpu_mebibytes()
        launched = time.time()
        with running(study, out) as process:
            used = gpu_mebibytes() - idle
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        summary = json.loads((out / "summary.json").read_text())
    run = summary["run"]
    return Timing(run["trials_per_second"], run["first_result_at"] - launched, used, summary)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def rate_text(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
