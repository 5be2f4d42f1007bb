"""Runs jostle and PyTorch side by side, and prints trials per second and their ratio."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
from runs import default_device, print_header, print_row, rate_text, time_study

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", default=list(workloads.ROWS), help=workloads.find.__doc__
    )
    parser.add_argument("--device", default=default_device())
    parser.add_argument("--seconds", type=float, default=2, help="how long jostle runs each row")
    parser.add_argument("--alone", action="store_true", help="skip the rivals")
    parser.add_argument("--keep", type=Path, help="a folder to keep the exported workloads in")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folders = {row: (options.keep or Path(scratch)).resolve() / row for row in options.rows}
        # Exporting and compiling are slow, so all rows do them at once. Timing is one at a time.
        helpers = {
            row: subprocess.Popen(
                [sys.executable, HERE / "networks.py", row, folder]
                if options.alone
                else [sys.executable, HERE / "rivals.py", row, options.device, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for row, folder in folders.items()
        }
        for helper in helpers.values():
            assert helper.stdout is not None
            helper.stdout.readline()

        print_header(
            "Row",
            "Workload",
            "Plain loop",
            "Hand-tuned",
            "jostle",
            "Ratio",
            "First result",
            "Memory",
        )
        ratios = []
        for row, helper in helpers.items():
            rivals = json.loads(helper.communicate("go\n")[0] or "{}")
            workload = workloads.find(row)
            timing = time_study(workload.study(folders[row], options.device), options.seconds)
            if rivals:
                ratios.append(timing.rate / rivals["tuned"])
            print_row(
                row if row in workloads.ROWS else "",
                workload,
                *(rate_text(rivals[name]) if name in rivals else "" for name in ("plain", "tuned")),
                rate_text(timing.rate),
                f"{ratios[-1]:.2f}" if rivals else "",
                f"{timing.first_result:.1f} s",
                f"{timing.mebibytes:,} MiB" if timing.mebibytes else "",
            )
        print(f"\nOn {timing.summary['devices'][0]['name']}.")
        if ratios:
            print(f"Geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
