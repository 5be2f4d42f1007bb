"""The regression gate, through the command. comparison_test.cpp simulates its errors."""

from xml.etree import ElementTree

import networks
from harness import FIXTURES, jostle

NOISE = [{"kind": "gaussian", "sigma": [0, 0.1]}]


def test_a_worse_model_fails_and_a_reseeded_run_passes(space, convnet):
    keys = {"trials": 60, "perturb": NOISE}
    reference = space.run(**keys).folder
    jostle("check", space.run(seed=2, **keys).folder, "--against", reference, "--alpha", 0.001)

    convnet.fc.weight.data[:, ::3] = 0
    worse = space.run(
        space.model(convnet, networks.images()), FIXTURES / "convnet.safetensors", **keys
    ).folder
    done = jostle(
        "check", worse, "--against", reference, "--junit", junit := space.fresh(), status=1
    )
    assert "WORSE  point 1 at sigma 0.1: mean top1" in done.stdout
    assert "paired" in done.stdout
    assert len(ElementTree.parse(junit).findall("testcase/failure")) == 2
    jostle("check", reference, "--against", worse)
    jostle("check", worse, "--against", reference, "--tolerance", 0.9)
    jostle("check", worse, "--against", reference, "--metric", "loss", status=1)


def test_losses_that_are_not_finite_count_as_worse(space):
    reference, broken = (
        space.run(
            trials=30,
            perturb=[{"kind": "table", "values": [value, 1], "probabilities": [1e-4, "rest"]}],
        ).folder
        for value in (1.01, "nan")
    )
    jostle("check", broken, "--against", reference, "--metric", "loss", status=1)


def test_a_result_against_its_own_bound(space):
    perturb = [{"kind": "gaussian", "sigma": [0.01, 1]}]
    run = space.run(trials=30, perturb=perturb, bound={"at_least": 0.8, "relative": True})
    for options in ([], ["--yield", 0.9]):
        first, second, _ = jostle("check", run.folder, *options, status=1).stdout.splitlines()
        assert (first.split()[0], second.split()[0]) == ("ok", "WORSE")


def test_what_cannot_be_checked_is_refused(space):
    one = space.run(trials=1, perturb=NOISE).folder
    assert "Raise trials" in jostle("check", one, "--against", one, status=2).stderr
    assert "no [bound]" in jostle("check", one, status=2).stderr
    shard = space.run_file(space.study(trials=8, perturb=NOISE), None, "--shard", "0/2").folder
    assert "only a shard" in jostle("check", shard, "--against", shard, status=2).stderr
