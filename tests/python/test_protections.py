"""Each protection against its definition, on the faults of the unprotected point."""

import networks
import numpy as np
import pytest
import torch
from harness import FIXTURES, assert_scores, bits_of, eager_scores, is_plausible
from reference import assert_same, errors_per_word
from safetensors.torch import load_file
from torch import nn


def flips_under(space, device, wide, rate, *protect, **keys):
    """For each point, the bits of one tensor that read back wrong."""
    perturb = [{"kind": "bit_flip", "rate": rate, **keys}]
    run = space.run("wide", device=device, trials=1, perturb=perturb, protect=list(protect))
    clean = bits_of(wide["big.weight"])
    return [bits_of(run.weights(point)["big.weight"]) ^ clean for point in range(len(protect) + 1)]


@pytest.mark.parametrize(("word", "weights", "check_bits"), [(64, 2, 8), (32, 1, 7)])
def test_ecc(space, device, wide, word, weights, check_bits):
    rate, ecc = 0.004, {"kind": "ecc", "word": word}
    zeroing = {**ecc, "uncorrectable": "zero", "name": "zeroing"}
    bare, kept, zeroed = flips_under(space, device, wide, rate, ecc, zeroing)
    before, after = errors_per_word(bare, weights), errors_per_word(kept, weights)
    # One wrong data bit is corrected unless a check bit is wrong as well.
    sound_checks = (1 - rate) ** check_bits
    assert is_plausible((after[before == 1] == 0).sum(), (before == 1).sum(), sound_checks)
    assert (after[before == 1] != 0).any()
    assert (after[before == 2] == 2).mean() > sound_checks - 0.02
    assert (after[before == 3] == 4).any()
    is_zero = (zeroed == bits_of(wide["big.weight"])).reshape(-1, weights).all(1)
    assert is_zero[before == 2].mean() > 0.95
    assert is_zero[before == 0].mean() < 0.002


def test_triple_redundancy(space, device, wide):
    rate = 0.02
    bare, voted = flips_under(space, device, wide, rate, {"kind": "triple"})
    struck, bits = np.bitwise_count(bare).sum(), 32 * len(bare)
    assert is_plausible(np.bitwise_count(voted & bare).sum(), struck, 1 - (1 - rate) ** 2)
    assert is_plausible(np.bitwise_count(voted & ~bare).sum(), bits - struck, rate**2)


def test_protected_bits(space, device, wide):
    bare, shielded = flips_under(space, device, wide, 0.01, {"kind": "bits", "bits": [30, "sign"]})
    assert (bare >> 30).any()
    assert (shielded == bare & 0x3FFFFFFF).all()


def test_clipping(space, device, wide):
    protect = [{"kind": "clip"}, {"kind": "clip", "outside": "zero", "name": "=zero"}]
    run = space.run(
        "wide", device=device, perturb=[{"kind": "bit_flip", "rate": 0.01}], protect=protect
    )
    assert [row["protection"] for row in run.rows()[::3]] == ["none", "clip", "'=zero"]
    bare, clamped, zeroed = (run.weights(point)["big.weight"] for point in range(3))
    assert bare.isnan().any()
    expected = bare.nan_to_num(0).clamp(*wide["big.weight"].aminmax())
    assert_same(clamped, expected)
    assert_same(zeroed, bare.where(bare == expected, 0))


def test_range_limits(space, device):
    model = networks.build(
        lambda: nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.ReLU(True), nn.Flatten(), nn.Linear(8 * 196, 10)
        )
    )
    data, path = load_file(FIXTURES / "convnet.safetensors"), FIXTURES / "convnet.safetensors"
    perturb = [{"kind": "table", "values": [1, 50], "probabilities": [0.9, 0.1], "roles": "conv"}]
    protect = [{"kind": "range"}, {"kind": "range", "modules": "3", "name": "logits"}]
    settings = {"precision": "fp32", "batch": 8}
    run = space.run(
        space.model(model, data["inputs"]),
        path,
        device,
        perturb=perturb,
        protect=protect,
        run=settings,
    )
    hidden, logits = model[:2](data["inputs"]).aminmax(), model(data["inputs"]).aminmax()
    model.load_state_dict(run.weights())
    outputs = [
        model(data["inputs"]),
        model[2:](model[:2](data["inputs"]).clamp(*hidden)),
        model(data["inputs"]).clamp(*logits),
    ]
    for row, output in zip(run.rows()[::3], outputs, strict=True):
        assert_scores(row, {"loss": eager_scores(output, data["labels"])["loss"]})


def test_recalibration_is_pytorchs_and_is_replayed(space, device, convnet):
    calibration, data = 2 * networks.images(20), load_file(FIXTURES / "convnet.safetensors")
    protect = [{"kind": "recalibrate", "data": str(space.data(inputs=calibration))}]
    perturb = [{"kind": "bit_flip", "rate": 0.01, "bits": "sign"}]
    settings = {"precision": "fp32", "streams": 1}
    run = space.run(
        device=device, perturb=[{**perturb[0], "rate": [0.01, 0.02]}], protect=protect, run=settings
    )
    for point in (1, 2):
        convnet.load_state_dict(run.weights(point, 1))
        assert_scores(
            run.rows()[3 * point + 1], eager_scores(convnet(data["inputs"]), data["labels"])
        )

    convnet.load_state_dict(run.weights(0, 1))
    convnet.stem_norm.momentum = convnet.block_norm.momentum = 1
    convnet.train()(calibration)
    replayed = run.weights(1, 1)
    for name in ("stem_norm.running_var", "block_norm.running_mean", "block_norm.running_var"):
        torch.testing.assert_close(replayed[name], convnet.state_dict()[name], rtol=1e-4, atol=1e-5)
    assert "has none" in space.refusal("wide", perturb=perturb, protect=protect)
