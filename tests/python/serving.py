"""Starts real services and workers on loopback, and talks to them."""

import http.client
import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from harness import FIXTURES, JOSTLE, Run


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Process:
    def __init__(self, log, *arguments, prefix=()):
        self.log, self.command = Path(log), [*prefix, JOSTLE, *map(str, arguments)]
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stderr=log)

    def said(self, pattern):
        def found():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return wait_until(found)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def resident_mebibytes(self):
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) / 256


class Service(Process):
    def __init__(self, root, *options, **keys):
        self.root = root
        root.mkdir(exist_ok=True)
        shutil.copytree(FIXTURES, root / "models", dirs_exist_ok=True)
        super().__init__(
            root.with_suffix(".log"), "serve", "--root", root, "--http", 0, *options, **keys
        )

    def start(self):
        super().start()
        self.url, port = self.said(r"at (\S+:(\d+))\n").groups()
        self.port, self.token = int(port), (self.root / "token").read_text()
        # A restart takes the same ports.
        self.command[self.command.index("--http") + 1] = port
        if "--caf" in self.command:
            self.caf = self.command[self.command.index("--caf") + 1] = self.said(
                r"messages on \S+:(\d+)"
            )[1]

    def open(self, method, path, body=None, headers=()):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        sent = {"Authorization": f"Bearer {self.token}", "Connection": "close", **dict(headers)}
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, sent)
        return connection.getresponse()

    def ask(self, method, path, body=None, headers=(), status=200):
        with self.open(method, path, body, headers) as response:
            content = response.read()
        assert response.status == status, content
        return (
            json.loads(content)
            if response.getheader("Content-Type") == "application/json"
            else content
        )

    def submit(self, study, query=""):
        return self.ask("POST", f"/v1/jobs?{query}", study)["id"]

    def status(self, job):
        return self.ask("GET", f"/v1/jobs/{job}")

    def wait_for(self, job, trials=1):
        def reached():
            status = self.status(job)
            assert status["state"] in ("queued", "running"), status
            return status["done"] >= trials

        wait_until(reached)

    def finish(self, job, state="done"):
        while not (update := self.ask("GET", f"/v1/jobs/{job}/updates?cursor={2**62}"))["last"]:
            pass
        assert update["status"]["state"] == state, update
        return Run(self.root / "jobs" / str(job))

    def gauge(self, name):
        return float(
            re.search(rf"^jostle_{name}\S* (\d+)", self.ask("GET", "/metrics").decode(), re.M)[1]
        )


def served_study(model="convnet", **keys):
    return {
        "seed": 1,
        "trials": 5,
        "model": {"path": f"models/{model}.pt2"},
        "data": {"path": f"models/{model}.safetensors"},
        "perturb": [{"kind": "gaussian", "sigma": [0.05, 0.2]}],
        **keys,
    }


def run_locally(space, service, study, *options):
    (path := service.root / space.fresh(".json").name).write_text(json.dumps(study))
    return space.run_file(path, None, *options)


def events_in(response):
    return (json.loads(line[6:]) for line in response if line.startswith(b"data: "))


def make_certificates(folder, address="127.0.0.1"):
    """Options for a peer whose certificate a new authority signed."""
    folder.mkdir()
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=peer -keyout peer.key -out peer.pem -CA ca.pem -CAkey ca.key"
        f" -addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return [
        "--tls-ca",
        folder / "ca.pem",
        "--tls-cert",
        folder / "peer.pem",
        "--tls-key",
        folder / "peer.key",
    ]
