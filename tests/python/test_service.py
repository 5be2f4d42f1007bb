"""Jobs, subscribers and direct requests, through HTTP and through actor messages."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networks
import pytest
import torch
import yaml
from harness import FIXTURES, ROOT, Run, jostle
from safetensors.torch import load, load_file, save
from serving import events_in, run_locally, served_study, wait_until

ENDLESS = 10**9
# The full load takes minutes: JOSTLE_SOAK=1 runs it.
SOAK = bool(os.environ.get("JOSTLE_SOAK"))


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The installed program, and the example client built against the installed package."""
    prefix = tmp_path_factory.mktemp("installed")
    cmake = Path(sys.executable).with_name("cmake")
    for arguments in (
        ["--install", ROOT / "build", "--prefix", prefix],
        [
            "-S",
            ROOT / "examples/client",
            "-B",
            prefix / "build",
            "-GNinja",
            f"-DCMAKE_PREFIX_PATH={prefix}",
        ],
        ["--build", prefix / "build"],
    ):
        subprocess.run([cmake, *arguments], check=True)
    return prefix


def test_installed_program_and_actor_client(space, serve, installed):
    study = served_study(perturb=[{"kind": "scale", "factor": [1.1, "inf"]}])
    service = serve("--caf", 0)
    (path := service.root / "study").write_text(json.dumps(study))
    subprocess.run(
        [installed / "bin/jostle", "run", path, "--out", out := space.fresh()], check=True
    )
    client = installed / "build/client"
    assert "torch" not in subprocess.check_output(["ldd", client], text=True)
    lines = subprocess.check_output([client, service.caf, path], text=True).splitlines()
    rows = [
        {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line)} for line in lines
    ]
    rows.sort(key=lambda row: (row["point"], row["trial"]))
    expected = [{name: row[name] for name in rows[0]} for row in Run(out).rows()]
    torch.testing.assert_close(rows, expected, rtol=0, atol=0, equal_nan=True)


def test_http_and_submit_give_the_rows_of_a_run(space, serve, device):
    service, study = serve("--devices", device), served_study(run={"devices": [device]})
    local = run_locally(space, service, study)
    job = service.submit(study, "wait=true")
    assert (
        service.ask("GET", f"/v1/jobs/{job}/results.csv").decode()
        == jostle("export", local.folder).stdout
    )
    assert b"Plotly" in service.ask("GET", f"/v1/jobs/{job}/report.html")

    path, out = space.study(device=device, trials=5, perturb=study["perturb"]), space.fresh()
    done = jostle("submit", path, "--url", service.url, "--root", service.root, "--out", out)
    assert done.stdout == local.table
    assert Run(out).rows() == local.rows()
    torch.testing.assert_close(Run(out).weights(1, 3), local.weights(1, 3), rtol=0, atol=0)

    reseeded = {**study, "seed": 2}
    assert (
        service.finish(service.submit(reseeded)).rows()
        == run_locally(space, service, reseeded).rows()
    )
    assert service.log.read_text().count("Targets:") == 2
    assert service.stop() == 0


def test_a_key_runs_once_even_across_a_kill(serve):
    service, key = serve(), {"Idempotency-Key": "nightly-7"}
    toml = 'model.path = "models/convnet.pt2"\ndata.path = "models/convnet.safetensors"'
    job = service.ask("POST", "/v1/jobs", toml, key)["id"]
    service.kill()
    service.start()
    assert service.ask("POST", "/v1/jobs", toml, key)["id"] == job
    assert len(service.finish(job).rows()) == len(service.ask("GET", "/v1/jobs")["jobs"]) == 1
    assert (
        "another study" in service.ask("POST", "/v1/jobs", served_study(), key, status=409)["error"]
    )


def test_events_resume_where_they_left_off(serve):
    service = serve("--devices", "cpu")
    job, rows = service.submit(served_study(trials=1500)), []
    with service.open("GET", f"/v1/jobs/{job}/events?scores=true") as response:
        first = next(event for event in events_in(response) if event["rows"])
    resume = {"Last-Event-ID": str(first["cursor"])}
    with service.open("GET", f"/v1/jobs/{job}/events?scores=true", headers=resume) as response:
        for event in [first, *events_in(response)]:
            rows += [(row["point"], row["trial"], row["loss"]) for row in event["rows"]]
    assert event["last"]
    assert sorted(rows) == [
        (row["point"], row["trial"], row["loss"]) for row in service.finish(job).rows()
    ]


@pytest.mark.parametrize("run", [{"batch": 16}, {"lockstep": 4}])
def test_outputs_and_direct_requests_equal_eager_pytorch(serve, device, convnet, run):
    service, inputs = (
        serve("--devices", device),
        load_file(FIXTURES / "convnet.safetensors")["inputs"],
    )
    job, outputs, cursor = (
        service.submit(served_study(run={"precision": "fp32", **run}), "outputs=true"),
        {},
        0,
    )
    while len(outputs) < 10:
        with service.open("GET", f"/v1/jobs/{job}/outputs?cursor={cursor}") as response:
            outputs |= load(response.read())
            cursor = response.getheader("Jostle-Cursor")

    def evaluate(query, **tensors):
        return load(service.ask("POST", f"/v1/evaluate?{query}", save(tensors)))["outputs"]

    mask = (torch.rand(10, 384) < 0.5).float()
    masked = torch.func.functional_call(convnet, {"fc.weight": convnet.fc.weight * mask}, inputs)
    given = evaluate("model=models/convnet.pt2", inputs=inputs, **{"mask.fc.weight": mask})
    torch.testing.assert_close(given, masked, rtol=0.02, atol=0.02)

    convnet.load_state_dict(service.finish(job).weights(1, 4))
    torch.testing.assert_close(outputs["1.4"], convnet(inputs), rtol=1e-4, atol=1e-4)
    batches = torch.randn(6, 3, 3, 16, 16)
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(
            lambda batch: evaluate(f"job={job}&point=1&trial=4", inputs=batch), batches
        )
    torch.testing.assert_close(
        torch.cat(list(answers)), convnet(batches.flatten(0, 1)), rtol=1e-4, atol=1e-4
    )
    wrong = save({"inputs": torch.zeros(1, 5)})
    assert (
        "does not fit" in service.ask("POST", f"/v1/evaluate?job={job}", wrong, status=400)["error"]
    )


def test_a_vanished_subscriber_pauses_only_its_own_job_and_not_for_long(space, serve):
    service = serve("--devices", "cpu", "--patience", 3)
    shutil.copy(space.data(inputs=torch.randn(30_000, 8)), service.root / "large")
    study = served_study(
        "identity",
        trials=150,
        data={"path": "large"},
        perturb=[{"kind": "scale", "factor": 2, "targets": "*"}],
    )
    job = service.submit(study, "outputs=true")
    service.wait_for(job, 60)
    service.finish(service.submit(served_study()))
    assert len(service.finish(job).rows()) == 150
    assert "outputs" in service.ask("GET", f"/v1/jobs/{job}/outputs", status=409)["error"]


def test_a_short_job_passes_a_long_one_and_sigterm_loses_nothing(serve):
    service = serve("--jobs", 1, "--devices", "cpu")
    service.wait_for(long := service.submit(served_study(trials=ENDLESS)))
    service.finish(service.submit(served_study("wide")))
    service.wait_for(long, before := service.status(long)["done"] + 1)
    assert service.stop() == 0
    service.start()
    service.wait_for(long, before + 500)
    assert service.ask("DELETE", f"/v1/jobs/{long}")["state"] == "cancelled"
    assert len(service.finish(long, "cancelled").rows()) == service.status(long)["done"]


def test_memory_budget_evicts_delays_and_refuses(space, serve):
    studies = [served_study(name, run={"streams": 1}) for name in ("ones", "wide")]
    probe = serve("--devices", "cpu")
    needs = [
        probe.finish(probe.submit(study)).summary["run"]["devices"][0]["planned_bytes"]
        for study in studies
    ]
    assert probe.gauge("models") == 2

    service = serve("--devices", "cpu", "--memory", f"{max(needs) + 1000}B")
    service.wait_for(service.submit({**studies[0], "trials": ENDLESS}))
    assert service.finish(service.submit(studies[1])).rows() == Run(probe.root / "jobs/2").rows()
    assert service.gauge("models") == 1
    assert service.gauge("reserved_bytes") <= max(needs) + 1000
    never = service.submit(served_study("ones", trials=100, run={"streams": 50}))
    service.finish(never, "refused")
    assert "this study needs" in service.status(never)["error"]


def test_a_changed_file_is_read_again_and_a_bad_job_harms_no_other(space, serve, convnet):
    service = serve()
    before = service.finish(service.submit(served_study())).summary["clean"]
    convnet.fc.weight.data *= -1
    service.ask("PUT", "/v1/files/new.pt2", space.model(convnet, networks.images()).read_bytes())
    shutil.copy(service.root / "files/new.pt2", service.root / "models/convnet.pt2")
    bad = service.submit(served_study(data={"path": "models/wide.safetensors"}))
    assert service.finish(service.submit(served_study())).summary["clean"]["top1"] < before["top1"]
    service.finish(bad, "refused")
    assert "does not fit" in service.status(bad)["error"]


class Gathering(torch.nn.Module):
    """Reads past the end of its input once its weight has grown."""

    def __init__(self):
        super().__init__()
        self.reach = torch.nn.Parameter(torch.ones(8))

    def forward(self, x):
        return x.gather(1, self.reach.long().expand_as(x))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_the_job_that_makes_the_gpu_fail_is_found(space, serve):
    service = serve()
    shutil.copy(space.model(Gathering(), torch.ones(2, 8)), service.root / "models/identity.pt2")
    service.wait_for(innocent := service.submit(served_study(trials=ENDLESS)))
    culprit = service.submit(
        served_study("identity", perturb=[{"kind": "scale", "factor": [1, 1e6], "targets": "*"}])
    )
    for _ in range(2):
        assert service.process.wait(60) == 1
        service.start()
    service.finish(culprit, "failed")
    assert "made the GPU fail" in service.status(culprit)["error"]
    service.wait_for(innocent, service.status(innocent)["done"] + 1)


def test_a_suspect_runs_alone_and_fails_the_second_time(serve):
    service = serve("--devices", "cpu")
    jobs = [service.submit(served_study(trials=ENDLESS, seed=seed)) for seed in range(2)]
    for running in (2, 1):
        wait_until(lambda wanted=running: service.gauge('jobs{state="running"}') == wanted)
        service.kill()
        (service.root / "jobs/fatal").write_text("an illegal memory access")
        service.start()
    service.finish(jobs[0], "failed")
    service.wait_for(jobs[1], service.status(jobs[1])["done"] + 1)


def test_a_cleared_job_makes_way_for_the_next_suspect(serve):
    service = serve("--devices", "cpu")

    def fail_fatally():
        service.kill()
        (service.root / "jobs/fatal").write_text("an illegal memory access")
        service.start()

    innocent, culprit = (service.submit(served_study(trials=ENDLESS, seed=n)) for n in range(2))
    wait_until(lambda: service.gauge('jobs{state="running"}') == 2)
    fail_fatally()
    wait_until(lambda: service.status(culprit)["state"] == "running", 20)
    assert service.status(innocent)["state"] == "queued"
    fail_fatally()
    service.finish(culprit, "failed")
    service.wait_for(innocent, service.status(innocent)["done"] + 1)


def test_many_clients_with_watchers_attached(serve):
    service, jobs = serve("--devices", "cpu"), 2000 if SOAK else 200
    slow = served_study(trials=ENDLESS, run={"streams": 1})
    watched = service.submit(slow)
    watchers = [service.open("GET", f"/v1/jobs/{watched}/events") for _ in range(64)]

    def client(number):
        job = service.submit(served_study(("convnet", "wide")[number % 2], seed=number))
        if number % 5 == 0:
            assert service.ask("DELETE", f"/v1/jobs/{job}")["state"] in ("cancelled", "done")
        else:
            assert service.finish(job).summary["run"]["complete"]

    sizes = []
    with ThreadPoolExecutor(64) as pool:
        for half in range(2):
            clients = [pool.submit(client, half * jobs + number) for number in range(jobs // 2)]
            while not all(pending.done() for pending in clients):
                assert service.ask("GET", "/healthz") == {"status": "ok"}
                time.sleep(0.05)
            for finished in clients:
                finished.result()
            sizes.append(service.resident_mebibytes())
    print(f"resident after each half: {sizes} MiB")
    assert sizes[1] < 1.15 * sizes[0]
    service.ask("DELETE", f"/v1/jobs/{watched}")
    for watcher in watchers:
        with watcher:
            assert list(events_in(watcher))[-1]["status"]["state"] == "cancelled"
    assert service.stop() == 0


def test_every_described_route_answers_as_described(serve):
    service = serve()
    job = service.submit(served_study(), "wait=true&outputs=true")
    description = yaml.safe_load(service.ask("GET", "/openapi.yaml"))
    service.ask("PUT", "/v1/files/name", b"bytes")
    bodies = {"/v1/jobs": served_study(), "/v1/evaluate": save({"inputs": networks.images(1)})}
    for route, operations in description["paths"].items():
        path = route.format(job=job, name="name", result="summary.json") + f"?job={job}"
        for method in set(operations) - {"parameters"}:
            answer = service.ask(
                method.upper(), path, bodies.get(route, b"x") if method[0] == "p" else None
            )
            ((kind, content),) = operations[method]["responses"]["200"]["content"].items()
            if kind == "application/json":
                schema = description["components"]["schemas"][
                    content["schema"]["$ref"].split("/")[-1]
                ]
                assert set(answer) == set(schema["properties"])
