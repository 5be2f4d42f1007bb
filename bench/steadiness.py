"""Measures GPU memory over a long run, and streamed data against resident data."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import networks
from runs import default_device, gpu_mebibytes, rate_text, running, time_study
from workloads import ROWS, Workload


def wait_for_trials(out: Path, count: int) -> int:
    with closing(sqlite3.connect(f"file:{out}/results.sqlite?mode=ro", uri=True)) as database:
        while (
            stored := int(database.execute("SELECT count(*) FROM trials").fetchone()[0])
        ) < count:
            time.sleep(0.02)
    return stored


def main() -> None:
    device = default_device()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        networks.export(*networks.build(ROWS["3"]), folder)
        with running(ROWS["3"].study(folder, device), folder / "out"):
            for count in (1_000, 100_000):
                print(f"{wait_for_trials(folder / 'out', count):,} trials: {gpu_mebibytes():,} MiB")

        workload = Workload("resnet18", 2048, "tf32")
        networks.export(*networks.build(workload), folder)
        for resident in (True, False):
            study = workload.study(folder, device, batch=256, streams=16, resident=resident)
            rate = time_study({**study, "trials": 64}, None).rate
            print(
                f"{workload}, {'resident' if resident else 'streamed'}: {rate_text(rate)} trials/s"
            )


if __name__ == "__main__":
    main()
