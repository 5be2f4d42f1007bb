"""Every shortcut against the plain executor and eager PyTorch, on seeded random graphs."""

import os

import networks
import pytest
import torch
from harness import assert_rewrites_keep_nonfinite, assert_scores, eager_scores
from random_networks import RandomBlocks, RandomNet


@pytest.mark.parametrize("seed", range(12 if os.environ.get("JOSTLE_SOAK") else 4))
@pytest.mark.parametrize("network", [RandomNet, RandomBlocks])
def test_random_graph(space, device, network, seed):
    model, images = networks.build(lambda: network(seed)), networks.images(9)
    labels = torch.arange(9)
    files = space.model(model, images), space.data(inputs=images, labels=labels), device
    huge = {
        "kind": "table",
        "values": [1, "nan", "inf", 1e12],
        "probabilities": ["rest", 3e-5, 3e-5, 1e-4],
    }
    for perturb in (
        {"kind": "gaussian", "sigma": 0.1, "targets": "*"},
        {"kind": "bit_flip", "count": 1, "bits": ["sign", 25], "targets": "*"},
        huge,
    ):
        keys = {"trials": 10, "perturb": [perturb]}
        plain = space.run(*files, **keys, run={"precision": "fp32", "rewrites": False})
        for settings in ({"lockstep": 1, "batch": 4}, {"lockstep": 4}):
            fast = space.run(*files, **keys, run={"precision": "fp32", **settings})
            for row, expected in zip(fast.rows(), plain.rows(), strict=True):
                assert (row["changed"], row["nonfinite"]) == (
                    expected["changed"],
                    expected["nonfinite"],
                )
                if expected["loss"] < 1e3:
                    assert_scores(row, {"loss": expected["loss"]}, loss=1e-3)
    assert_scores(fast.summary["clean"], eager_scores(model(images), labels))


@pytest.mark.parametrize(("precision", "huge"), [("bf16", 1e9), ("fp16", 1e4)])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("network", [RandomNet, RandomBlocks])
def test_extreme_weights_in_sixteen_bits(space, device, network, seed, precision, huge):
    model, images = networks.build(lambda: network(seed)), networks.images(9)
    files = space.model(model, images), space.data(inputs=images, labels=torch.arange(9)), device
    rate = 0.4 / sum(weight.numel() for weight in model.parameters())
    table = {"values": [1, "nan", "inf", huge], "probabilities": ["rest", rate, rate, 4 * rate]}
    keys = {"trials": 60, "perturb": [{"kind": "table", **table, "targets": "*"}]}
    assert_rewrites_keep_nonfinite(space, files, keys, precision)
