"""Kinds that act on values, each against its definition."""

import math

import networks
import pytest
import torch
from harness import FIXTURES, assert_scores, eager_scores, is_plausible, jostle
from reference import Stored, assert_same
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import prune

TOLERANCE = 4.5 / 512


def drawn(space, device, model="wide", **table):
    return space.run(model, device=device, trials=1, perturb=[table]).weights()


def test_lognormal(space, device):
    logs = drawn(space, device, "ones", kind="lognormal", sigma=0.5, mu=-1)["a.weight"].log()
    assert logs.mean().item() == pytest.approx(-1, abs=0.5 * TOLERANCE)
    assert logs.std().item() == pytest.approx(0.5, abs=0.5 * TOLERANCE)


def test_quantize_sweeps_formats(space, device, convnet):
    formats = ["int4", "fp8_e4m3", "q0.7"]
    run = space.run(device=device, trials=1, perturb=[{"kind": "quantize", "format": formats}])
    assert [row["format"] for row in run.rows()] == formats
    for point, name in enumerate(formats):
        assert_same(
            run.weights(point)["right.weight"], Stored(convnet.right.weight.data, name).values()
        )


def test_random_pruning_is_nested(space, device):
    run = space.run(
        "ones", device=device, trials=1, perturb=[{"kind": "prune", "amount": [0.3, 0.8]}]
    )
    fewer, more = (run.weights(point)["a.weight"] == 0 for point in range(2))
    assert is_plausible(fewer.sum(), 512**2, 0.3)
    assert is_plausible(more.sum(), 512**2, 0.8)
    assert more[fewer].all()


@pytest.mark.parametrize("method", ["magnitude", "global_magnitude"])
def test_magnitude_pruning_equals_pytorchs(space, device, method):
    model = networks.build(networks.Wide)
    layers = [(model.big, "weight"), (model.small, "weight")]
    for group in [layers] if method == "global_magnitude" else [[layer] for layer in layers]:
        prune.global_unstructured(group, prune.L1Unstructured, amount=0.37)
    weights = drawn(space, device, kind="prune", amount=0.37, method=method)
    assert_same(weights["big.weight"], model.big.weight)
    assert_same(weights["small.weight"], model.small.weight)


def test_magnitude_pruning_breaks_ties_to_the_exact_share(space, device):
    weights = drawn(space, device, "ones", kind="prune", amount=0.25, method="magnitude")
    assert (weights["b.weight"] == 0).sum() == 512**2 / 4


def pcm_device(target, time):
    """One conductance in microsiemens, as programmed and as read."""
    level = (target / 25).clamp(min=1e-7)
    spread = 0.26348 + 1.965 * level - 1.1731 * level**2
    written = (target + spread * torch.randn_like(target)).clamp(min=0)
    mean = (0.0244 - 0.0155 * level.log()).clamp(0.049, 0.1)
    deviation = (-0.0059 - 0.0125 * level.log()).clamp(0.008, 0.045)
    drifted = written * ((time + 20) / 20) ** -torch.normal(mean, deviation).abs()
    size = (0.0088 / (written / 25) ** 0.65).clamp(max=0.2) * math.log((time + 20) / 5e-7) ** 0.5
    return written, (drifted * (1 + size * torch.randn_like(target))).clamp(min=0)


def peaks_of(weight, per):
    if per == "tile":
        tiles = nn.functional.max_pool2d(weight.abs()[None], 128, ceil_mode=True)[0]
        return tiles.repeat_interleave(128, 0).repeat_interleave(128, 1)[:400, :300]
    return weight.abs().amax(dim=1 if per == "channel" else (0, 1), keepdim=True)


def assert_same_distribution(actual, expected, levels):
    """Mean and deviation agree in each of eight bands of the target level."""
    for band in levels.flatten().argsort().chunk(8):
        a, b = ((errors - levels).flatten()[band] for errors in (actual, expected))
        assert abs(a.mean() - b.mean()) < 4.5 * b.std() * (2 / len(band)) ** 0.5
        assert a.std().item() == pytest.approx(b.std().item(), rel=0.06)


@pytest.mark.parametrize(("per", "time"), [("tensor", 0), ("channel", 86400), ("tile", 3e7)])
def test_pcm(space, device, wide, per, time):
    keys = {"per": per, **({"tile_size": 128} if per == "tile" else {})}
    read = drawn(space, device, kind="pcm", time=time, compensated=False, **keys)["big.weight"]
    peaks = peaks_of(wide["big.weight"], per)
    levels = wide["big.weight"] / peaks
    positive, negative = (
        pcm_device(25 * (sign * levels).clamp(min=0), time)[1] for sign in (1, -1)
    )
    assert_same_distribution(read / peaks, (positive - negative) / 25, levels)


def test_drift_compensation_restores_the_mean_magnitude(space, device):
    perturb = [{"kind": "pcm", "time": 3e7}]
    run = space.run(
        "wide", device=device, perturb=perturb, protect=[{"kind": "drift_compensation"}]
    )
    drifted, compensated = (run.weights(point)["small.weight"] for point in range(2))
    programmed = drawn(space, device, kind="pcm", read_noise=0)["small.weight"]
    gain = programmed.abs().sum() / drifted.abs().sum()
    assert gain > 1.5
    torch.testing.assert_close(compensated, gain * drifted, rtol=1e-4, atol=0)


def test_polynomial_noise(space, device, wide):
    keys = {"coefficients": [0.5, 4, -3], "g_max": 50, "per": "channel"}
    read = drawn(space, device, kind="reram", **keys)["big.weight"]
    peaks = peaks_of(wide["big.weight"], "channel")
    levels = wide["big.weight"] / peaks
    positive, negative = (
        torch.normal(g, (0.5 + 4 * g - 3 * g**2) / 50).clamp(min=0)
        for g in (levels.clamp(min=0), (-levels).clamp(min=0))
    )
    assert_same_distribution(read / peaks, positive - negative, levels)


@pytest.mark.parametrize("mode", ["multiply", "add"])
def test_masks(space, device, convnet, mode):
    masks = {"stem.weight": torch.rand(16, 3, 3, 3), "fc.bias": torch.rand(4, 10)}
    path = space.data(**masks)
    run = space.run(
        device=device, trials=None, perturb=[{"kind": "mask", "path": str(path), "mode": mode}]
    )
    assert len(run.rows()) == 4
    assert run.summary["targets"]["tensors"] == 2
    combine, weights = torch.add if mode == "add" else torch.mul, run.weights(trial=2)
    assert_same(weights["stem.weight"], combine(convnet.stem.weight.data, masks["stem.weight"]))
    assert_same(weights["fc.bias"], combine(convnet.fc.bias.data, masks["fc.bias"][2]))

    save_file({**masks, "fc.bias": torch.rand(4, 10)}, path)
    replay = ["replay", run.folder, "--trial", 0, "--weights", space.fresh()]
    assert "has changed since it ran" in jostle(*replay, status=2).stderr


def test_masks_and_indices_follow_a_matrix_stored_as_inputs_by_outputs(space, device):
    mask, faults = torch.rand(16, 24), space.fresh(".csv")
    faults.write_text("trial,tensor,index,bit\n0,mix,29,31\n")
    perturb = [
        {"kind": "mask", "path": str(space.data(mix=mask)), "mode": "multiply"},
        {"kind": "bit_flip", "faults": str(faults)},
    ]
    expected = networks.build(networks.Language).mix.data * mask
    expected[1, 5] *= -1
    run = space.run("language", device=device, trials=1, perturb=perturb)
    assert_same(run.weights()["mix"], expected)


def test_mask_of_another_shape(space):
    perturb = [{"kind": "mask", "path": str(space.data(**{"fc.weight": torch.rand(384, 10)}))}]
    assert "as [384, 10], but the tensor is [10, 384]" in space.refusal(perturb=perturb)


class Saturating(nn.Module):
    def forward(self, weight, noise, chance, size):
        return torch.where(chance < 0.25, 0, torch.erf(weight) + size * noise)


def test_users_function(space, device, convnet):
    path = space.model(Saturating(), *torch.rand(4, 5), batch=5)
    function = {
        "kind": "function",
        "path": str(path),
        "noise": "normal",
        "chance": "uniform",
        "size": [0, 0.1],
    }
    perturb = [{"kind": "scale", "factor": 2}, function, {"kind": "scale", "factor": 3}]
    run = space.run("ones", device=device, perturb=perturb)
    plain, noisy = (run.weights(point, 1)["b.weight"] for point in range(2))
    kept = plain != 0
    assert is_plausible(kept.sum(), 512**2, 0.75)
    assert plain[kept].max().item() == pytest.approx(3 * math.erf(2))
    assert (noisy - plain)[kept].std().item() == pytest.approx(0.3, abs=0.3 * TOLERANCE)

    run, data = (
        space.run(device=device, perturb=[function]),
        load_file(FIXTURES / "convnet.safetensors"),
    )
    convnet.load_state_dict(run.weights(1, 2))
    assert_scores(run.rows()[5], eager_scores(convnet(data["inputs"]), data["labels"]))


class Centring(nn.Module):
    def forward(self, weight):
        return weight - weight.mean()


def test_function_that_is_not_elementwise(space):
    perturb = [{"kind": "function", "path": str(space.model(Centring(), torch.rand(5)))}]
    assert "no element-wise function" in space.refusal(perturb=perturb)
