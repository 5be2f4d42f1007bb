"""Shards, workers and several devices, as real processes."""

import os
import random
import signal
import subprocess
import time

import pytest
import torch
from harness import JOSTLE, ROOT, Run, jostle
from serving import make_certificates, run_locally, served_study, wait_until

NOISE = [{"kind": "gaussian", "sigma": [0.05, 0.2]}]
KILLS = 20 if os.environ.get("JOSTLE_SOAK") else 4
# One stream leaves the server slow enough for workers to take part.
ONE_STREAM = {"devices": ["cpu"], "streams": 1}


def places_in(run):
    return {row["place"] for row in run.rows("--places")}


def test_three_shards_merge_into_the_whole(space, device):
    study, out = space.study(device=device, trials=10, perturb=NOISE), space.fresh()
    for index in range(3):
        slurm = {"SLURM_ARRAY_TASK_ID": str(index), "SLURM_ARRAY_TASK_COUNT": "3"}
        environment = {**os.environ, **slurm, "PATH": f"{JOSTLE.parent}:{os.environ['PATH']}"}
        subprocess.run([ROOT / "examples/slurm.sh", study, out], env=environment, check=True)
    shards, whole = sorted(out.iterdir()), space.run_file(study)
    assert jostle("merge", *shards, "--out", out / "all").stdout == whole.table
    assert Run(out / "all").rows() == whole.rows()
    torch.testing.assert_close(Run(out / "all").weights(1, 7), whole.weights(1, 7), rtol=0, atol=0)

    other = space.run_file(
        space.study(device=device, trials=10, seed=2, perturb=NOISE), None, "--shard", "2/3"
    )
    for given, words in (
        (shards[:1], "missing: 1/3, 2/3"),
        ([*shards, shards[1]], "both shard 1/3"),
        ([*shards[:2], other.folder], "different study"),
    ):
        assert words in jostle("merge", *given, "--out", out / "no", status=2).stderr
    assert not (out / "no").exists()
    assert "holds shard 0/3" in jostle("run", study, "--out", shards[0], status=2).stderr
    assert "I/N" in jostle("run", study, "--out", space.fresh(), "--shard", "3/3", status=2).stderr


def test_workers_and_kills_lose_and_double_nothing(space, serve, work):
    service = serve("--caf", 0)
    workers = [work(f"127.0.0.1:{service.caf}", name) for name in ("a", "b")]
    wait_until(lambda: service.gauge("workers") == 2)
    perturb = [{"kind": "bit_flip", "rate": 1e-5}, *NOISE]
    study = served_study(trials=1000 * (KILLS + 1), perturb=perturb, run=ONE_STREAM)
    job, choose = service.submit(study), random.Random(1)
    service.wait_for(job, 1500)
    for _ in range(KILLS):
        time.sleep(choose.uniform(0, 0.3))
        assert service.status(job)["state"] in ("queued", "running")
        victim = choose.choice([service, *workers])
        victim.kill()
        victim.start()
    run = service.finish(job)
    assert places_in(run) == {"cpu", "a cpu", "b cpu"}
    local = run_locally(space, service, {**study, "run": {"devices": ["cpu"]}})
    assert jostle("export", run.folder).stdout == jostle("export", local.folder).stdout


def test_a_frozen_worker_does_not_hold_up_the_finish(serve, work):
    service = serve("--caf", 0)
    worker = work(f"127.0.0.1:{service.caf}", "frozen")
    worker.said("Working for")
    job = service.submit(served_study(trials=2500, run=ONE_STREAM))
    service.wait_for(job)
    wait_until(lambda: "frozen cpu" in places_in(Run(service.root / "jobs" / str(job))))
    worker.process.send_signal(signal.SIGSTOP)
    assert len(service.finish(job).rows()) == 5000


@pytest.fixture
def two_hosts():
    """Network namespaces at 10.77.0.1 and 10.77.0.2, joined by a link named wire."""
    names = [f"jostle-{os.getpid()}-{side}" for side in range(2)]
    try:
        try:
            for name in names:
                subprocess.run(["ip", "netns", "add", name], check=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces need root and iproute2")
        commands = [f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}"]
        for host, name in enumerate(names, 1):
            commands += [
                f"-n {name} {rest}"
                for rest in (
                    f"addr add 10.77.0.{host}/24 dev wire",
                    "link set wire up",
                    "link set lo up",
                )
            ]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        subprocess.run(
            f"ip netns delete {names[0]}; ip netns delete {names[1]}", shell=True, check=False
        )


def test_mutual_tls_and_a_cut_link(space, serve, work, two_hosts):
    near, far = two_hosts
    tls = make_certificates(space.fresh(), "10.77.0.1")
    service = serve("--bind", "10.77.0.1", "--caf", 0, *tls, prefix=near)
    address = f"10.77.0.1:{service.caf}"
    stranger = work(
        address, "stranger", *tls[:2], *make_certificates(space.fresh())[2:], prefix=far
    )
    work(address, "far", *tls, prefix=far).said("Working for")
    stranger.said("Waiting for")

    study = space.study(trials=2500, perturb=NOISE, run=ONE_STREAM)
    submit = [
        JOSTLE,
        "submit",
        study,
        "--url",
        service.url,
        "--root",
        service.root,
        *tls[:2],
        "--out",
        out := space.fresh(),
    ]
    with subprocess.Popen([*near, *submit]) as client:
        wait_until((service.root / "jobs/1/results.sqlite-wal").exists)
        wait_until(lambda: "far cpu" in places_in(Run(service.root / "jobs/1")))
        subprocess.run([*far, "ip", "link", "set", "wire", "down"], check=True)
        assert client.wait(60) == 0
    assert "stranger" not in service.log.read_text()
    assert Run(out).rows() == space.run_file(study).rows()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_each_device_is_compared_with_its_own_clean_run(space):
    perturb = [{"kind": "gaussian", "sigma": 0}]
    run = space.run(trials=3000, perturb=perturb, run={"devices": ["cuda:0", "cpu"]})
    assert places_in(run) == {"cuda:0", "cpu"}
    clean = {device["name"]: device["clean"]["loss"] for device in run.summary["devices"]}
    assert all(row["masked"] == 1 and row["loss"] == clean[row["device"]] for row in run.rows())
