"""Times the service against `jostle run`: rates, latency, two models at once, and outputs."""

import http.client
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import networks
import torch
from runs import BINARIES, default_device, rate_text, time_study
from safetensors.torch import save
from workloads import ROWS, Workload, write_study

SECONDS = 1.5


class Client:
    def __init__(self, port: int, token: str) -> None:
        self.port, self.token = port, token

    def send(self, method: str, path: str, body: str | bytes | None = None) -> tuple[bytes, Any]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(
            method, path, body, {"Authorization": f"Bearer {self.token}", "Connection": "close"}
        )
        with connection.getresponse() as response:
            content = response.read()
        if response.status != 200:
            raise RuntimeError(content)
        return content, response.headers

    def submit(self, study: dict[str, Any], query: str = "") -> Any:
        return json.loads(self.send("POST", f"/v1/jobs?{query}", json.dumps(study))[0])

    def rate_with_outputs(self, study: dict[str, Any]) -> float:
        job, cursor, last = self.submit(study, "outputs=true")["id"], "0", "false"
        while last == "false":
            headers = self.send("GET", f"/v1/jobs/{job}/outputs?cursor={cursor}")[1]
            cursor, last = headers["Jostle-Cursor"], headers["Jostle-Last"]
        return self.rate_of(job)

    def rate_of(self, job: int) -> float:
        while not (
            update := json.loads(self.send("GET", f"/v1/jobs/{job}/updates?cursor={2**62}")[0])
        )["last"]:
            pass
        return float(update["status"]["trials_per_second"])


@contextmanager
def serving(root: Path) -> Iterator[tuple[Client, str]]:
    """Gives an HTTP client and the port for actor messages."""
    command = [str(BINARIES / "jostle"), "serve", "--root", str(root), "--http", "0", "--caf", "0"]
    with (root / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while len(ports := re.findall(r":(\d+)\n", (root / "log").read_text())) < 2:
                assert process.poll() is None
                time.sleep(0.05)
            yield Client(int(ports[1]), (root / "token").read_text()), ports[0]
        finally:
            process.terminate()


def milliseconds(client: Client, path: str, body: str | bytes) -> str:
    times = []
    for _ in range(101):
        start = time.perf_counter()
        client.send("POST", path, body)
        times.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(times):.1f} ms"


def main() -> None:
    device = default_device()
    large = ROWS["6"] if device != "cpu" else Workload("resnet18", 8, "fp32")
    workloads = [ROWS["3"] if device != "cpu" else ROWS["2"], large, ROWS["1"]]
    with tempfile.TemporaryDirectory() as scratch:
        root, studies, rates = Path(scratch), [], []
        for number, workload in enumerate(workloads):
            networks.export(*networks.build(workload), root / str(number))
            study = workload.study(root / str(number), device)
            studies.append({**study, "trials": round(SECONDS * time_study(study, 0.5).rate)})
            rates.append(time_study(studies[-1], None).rate)

        with serving(root) as (client, actor_port):
            for number, (workload, study) in enumerate(zip(workloads[:2], studies, strict=False)):
                job = client.submit(study, "wait=true")
                path = write_study(root / "study.json", study)
                subprocess.run(
                    [BINARIES / "jostle_client_example", actor_port, path],
                    capture_output=True,
                    check=True,
                )
                figures = (rates[number], job["trials_per_second"], client.rate_of(job["id"] + 1))
                print(f"{workload}: run, HTTP, actor messages:", *map(rate_text, figures))
            print(f"{large}, taking outputs:", rate_text(client.rate_with_outputs(studies[1])))
            one_trial = json.dumps({**studies[0], "trials": 1})
            print("One-trial job:", milliseconds(client, "/v1/jobs?wait=true", one_trial))
            image = save({"inputs": torch.randn(1, 3, 224, 224)})
            print("Direct request:", milliseconds(client, "/v1/evaluate?job=1&trial=3", image))

            client.submit({**studies[2], "trials": 1024}, "wait=true")
            both = [client.submit(studies[number])["id"] for number in (0, 2)]
            print(
                f"{workloads[0]} beside {workloads[2]}:",
                *(rate_text(client.rate_of(job)) for job in both),
            )

            # On so small a model, a trial costs only what it takes to hand out and store.
            networks.export(
                torch.nn.Linear(8, 2), torch.ones(1, 8), torch.zeros(1).long(), root / "tiny"
            )
            idle = ROWS["2"].study(root / "tiny", device, lockstep=256) | {"trials": 500_000}
            print(
                "The coordinator's ceiling:",
                rate_text(client.submit(idle, "wait=true")["trials_per_second"]),
            )


if __name__ == "__main__":
    main()
