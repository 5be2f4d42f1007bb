"""What the service refuses."""

import stat

import pytest
from harness import FIXTURES, jostle
from serving import make_certificates, served_study


def test_only_the_token_holder_is_served(serve):
    service = serve()
    assert stat.S_IMODE((service.root / "token").stat().st_mode) == 0o600
    assert "Actor messages" not in service.log.read_text()
    for shown in ("", "Bearer " + "0" * 64, service.token):
        headers = {"Authorization": shown}
        assert service.ask("GET", "/healthz", headers=headers) == {"status": "ok"}
        for path in ("/v1/jobs", "/metrics", "/v1/files/x"):
            service.ask("GET", path, headers=headers, status=401)
        service.ask("POST", "/v1/jobs", "", headers, status=401)
    second = jostle("serve", "--root", service.root, "--http", 0, status=2)
    assert "another run is writing" in second.stderr
    service.stop()
    (service.root / "token").chmod(0o644)
    assert (
        "other users can open it"
        in jostle("serve", "--root", service.root, "--http", 0, status=2).stderr
    )


def test_an_open_address_needs_tls(space):
    start = ["serve", "--root", root := space.fresh(), "--bind", "0.0.0.0"]
    assert "needs TLS" in jostle(*start, status=2).stderr
    without_authority = make_certificates(space.fresh())[2:]
    assert "Give --tls-ca" in jostle(*start, "--caf", 0, *without_authority, status=2).stderr
    assert not root.exists()


def test_paths_stay_under_the_root(serve):
    service = serve()
    outside = FIXTURES / "convnet.pt2"
    (service.root / "link.pt2").symlink_to(outside)
    (service.root / "folder").symlink_to(FIXTURES)
    for path in (str(outside), "../x.pt2", "link.pt2", "folder/convnet.pt2", "absent/../link.pt2"):
        for study in (
            served_study(perturb=[{"kind": "mask", "path": path}]),
            {**served_study(), "model": {"path": path}},
        ):
            assert (
                "leads out of the service's root"
                in service.ask("POST", "/v1/jobs", study, status=400)["error"]
            )
    (service.root / "list.csv").write_text(f"file\n{outside}\n")
    job = service.submit(served_study(data={"path": "list.csv", "preset": "imagenet"}))
    service.finish(job, "refused")
    assert "outside the service's root" in service.status(job)["error"]
    service.ask("PUT", "/v1/files/..%2Ftoken", b"", status=404)
    service.ask("GET", f"/v1/jobs/{job}/states.jsonl", status=404)


@pytest.mark.parametrize(
    "body",
    ["", "{", '{"a":' * 5000, "a = " + "[" * 5000, "a" + ".a" * 200_000 + " = 1", "\x00"],
    ids=range(6),
)
def test_malformed_studies(shared_service, body):
    assert shared_service.ask("POST", "/v1/jobs", body, status=400)["error"]


def test_limits(shared_service):
    ask = shared_service.ask
    assert (
        "1.0 MiB"
        in ask("POST", "/v1/jobs", "", {"Content-Length": str(10**10)}, status=413)["error"]
    )
    huge = served_study(perturb=[{"kind": "scale", "factor": list(range(1000))}] * 3)
    assert "The limit is 100,000" in ask("POST", "/v1/jobs", huge, status=400)["error"]
    assert "whole number" in ask("GET", "/v1/jobs?after=-1", status=400)["error"]
    assert "no job 99" in ask("GET", "/v1/jobs/99/events", status=404)["error"]
