"""Finds and starts the compiled program."""

import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

BUILT = Path(__file__).parent / "bin"


class JostleError(RuntimeError):
    """A run or a check failed."""


class BadInputError(JostleError, ValueError):
    """The study, the model or the data cannot be used. The message says why."""


def locate() -> tuple[str, dict[str, str]]:
    """The program, and an environment in which it finds this Python's torch."""
    if given := os.environ.get("JOSTLE_PROGRAM"):
        return given, dict(os.environ)
    built_for = (BUILT / "torch-version").read_text()
    torch = importlib.util.find_spec("torch")
    installed = importlib.metadata.version("torch") if torch else "none"
    if torch is None or torch.origin is None or installed != built_for:
        raise JostleError(
            f"jostle was built for torch {built_for}, but this Python has {installed}. Install that"
            " torch, or build jostle again: pip install --force-reinstall --no-deps --no-cache-dir"
        )
    site = Path(torch.origin).parents[1]
    folders = [site / "torch/lib", site / "nvidia/cu13/lib", site / "nvidia/cudnn/lib"]
    path = ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))
    return str(BUILT / "jostle"), {**os.environ, "LD_LIBRARY_PATH": path}


def raise_for(status: int, log: str) -> None:
    if status != 0:
        kind = BadInputError if status == 2 else JostleError
        raise kind(log.rpartition("jostle: ")[2].strip() or f"jostle ended with status {status}")


def call(*arguments: object) -> str:
    program, environment = locate()
    done = subprocess.run(
        [program, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment,
        check=False,
    )
    raise_for(done.returncode, done.stderr or done.stdout)
    return done.stdout


def main() -> None:
    try:
        program, environment = locate()
    except JostleError as error:
        print(f"jostle: {error}", file=sys.stderr)
        sys.exit(2)
    # It may name this very command, which would then start itself without end.
    environment.pop("JOSTLE_PROGRAM", None)
    os.execve(program, [program, *sys.argv[1:]], environment)
