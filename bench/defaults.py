"""Times default settings against other batch sizes, stream counts and lockstep groups."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
from runs import Timing, default_device, print_header, print_row, rate_text, time_study

ROWS = ["2", "4", "6", "9", "mobilenet_v3_large:32:fp16", "bert:32:fp16", "resnet18:2048:fp16"]


def settings_of(timing: Timing) -> dict[str, int]:
    plan, device = timing.summary["plan"], timing.summary["run"]["devices"][0]
    return {"batch": plan["batch"], "streams": device["streams"], "lockstep": plan["lockstep"]}


def alternatives(chosen: dict[str, int], samples: int) -> list[dict[str, int]]:
    """One setting at a time, in both directions."""
    batch, lockstep = chosen["batch"], chosen["lockstep"]
    values = {
        "batch": {batch // 4, batch // 2, min(2 * batch, samples)},
        "streams": {2, 4, 16},
        "lockstep": {lockstep // 2, 2 * lockstep},
    }
    return [{key: n} for key in values for n in sorted(values[key] - {0, chosen[key]})]


def settings_text(settings: dict[str, int]) -> str:
    return ", ".join(f"{key} {value}" for key, value in settings.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=ROWS, help=workloads.find.__doc__)
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--seconds", type=float, default=0.7, help="how long each setting runs")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        exporter = [sys.executable, str(Path(__file__).with_name("networks.py"))]
        for export in [subprocess.Popen([*exporter, r, Path(scratch, r)]) for r in options.rows]:
            export.wait()
        print_header("Workload", "Default", "Rate", "Best other", "Rate", "Share")
        for row in options.rows:
            workload, folder = workloads.find(row), Path(scratch, row)
            default = time_study(workload.study(folder, options.device), options.seconds)
            rate, best = max(
                (
                    time_study(
                        workload.study(folder, options.device, **other), options.seconds
                    ).rate,
                    settings_text(other),
                )
                for other in alternatives(settings_of(default), workload.samples)
            )
            print_row(
                workload,
                settings_text(settings_of(default)),
                rate_text(default.rate),
                best,
                rate_text(rate),
                f"{default.rate / rate:.0%}",
            )


if __name__ == "__main__":
    main()
