"""Faults in activations and inputs, against PyTorch's hooks."""

import networks
import pytest
import torch
from harness import FIXTURES, assert_scores, eager_scores, is_plausible
from safetensors.torch import load_file

FP32 = {"precision": "fp32"}


@pytest.fixture
def data():
    return load_file(FIXTURES / "convnet.safetensors")


@pytest.mark.parametrize("rewrites", [True, False])
def test_modules_are_tapped_where_hooks_are(space, device, convnet, data, rewrites):
    perturb = [
        {"kind": "scale", "factor": 0.9, "on": "input"},
        {"kind": "scale", "factor": -1, "on": "output", "modules": ["stem", "block_norm"]},
        {"kind": "scale", "factor": 3, "on": "input", "modules": "left"},
        {"kind": "scale", "factor": 0.5, "on": "output", "modules": "fc"},
    ]
    run = space.run(device=device, perturb=perturb, run={**FP32, "rewrites": rewrites, "batch": 16})
    for module, factor in [(convnet.stem, -1), (convnet.block_norm, -1), (convnet.fc, 0.5)]:
        module.register_forward_hook(lambda _, __, output, factor=factor: factor * output)
    convnet.left.register_forward_pre_hook(lambda _, inputs: 3 * inputs[0])
    assert_scores(run.rows()[2], eager_scores(convnet(0.9 * data["inputs"]), data["labels"]))
    assert run.rows()[2]["changed"] == 0


@pytest.mark.parametrize("per", ["tensor", "channel"])
def test_quantised_formats_are_calibrated_on_clean_data(space, device, convnet, data, per):
    flips = {
        "kind": "bit_flip",
        "rate": 0,
        "format": "int4",
        "per": per,
        "on": "output",
        "modules": "stem",
    }
    run = space.run(device=device, perturb=[flips], run={**FP32, "batch": 8})
    axes = (0, 2, 3) if per == "channel" else (0, 1, 2, 3)
    scale = convnet.stem(data["inputs"]).abs().amax(axes, keepdim=True) / 7
    convnet.stem.register_forward_hook(lambda _, __, output: (output / scale).round() * scale)
    expected = eager_scores(convnet(data["inputs"]), data["labels"])
    assert_scores(run.summary["fault_free"]["int4"], expected, loss=1e-3)
    assert run.rows()[1]["loss"] == run.summary["fault_free"]["int4"]["loss"]


@pytest.mark.parametrize(
    "table",
    [
        {"kind": "gaussian", "sigma": 0.3, "mode": "tensor_max"},
        {"kind": "bit_flip", "rate": 1e-3, "bits": "sign"},
        {"kind": "bit_flip", "count": 2, "bits": "sign"},
    ],
)
def test_batch_size_changes_nothing(space, device, table):
    perturb = [{**table, "on": "output", "modules": ["block", "fc"]}]
    whole, parts = (
        space.run(device=device, perturb=perturb, run={**FP32, **settings}).rows()
        for settings in ({"batch": 37}, {"batch": 5, "rewrites": False, "resident": False})
    )
    assert len({row["loss"] for row in whole}) == 3
    for one, other in zip(whole, parts, strict=True):
        assert_scores(
            one, {"loss": other["loss"], "changed_activations": other["changed_activations"]}
        )
        if "count" in table:
            assert one["changed_activations"] == 2 * 37


def test_each_sample_has_draws_of_its_own(space, device):
    data = space.data(inputs=torch.ones(4000, 8))
    perturb = [{"kind": "prune", "amount": 0.1, "on": "input"}]
    (row,) = space.run("identity", data, device, trials=1, perturb=perturb).rows()
    assert is_plausible(row["changed_activations"], 32000, 0.1)
    assert is_plausible(row["masked"] * 4000, 4000, 0.9**8)


def test_token_ids_cannot_be_targeted_but_their_embedding_can(space, device):
    noise = {"kind": "scale", "factor": 2, "on": "input"}
    assert "Index tensors" in space.refusal("language", perturb=[noise])
    assert "Index tensors" in space.refusal("language", perturb=[{**noise, "modules": "embed"}])
    assert "Did you mean 'embed'?" in space.refusal(
        "language", perturb=[{**noise, "modules": "embd"}]
    )
    perturb = [{**noise, "on": "output", "modules": "embed"}]
    run = space.run("language", device=device, perturb=perturb, run={"batch": 4})
    assert run.rows()[0]["changed_activations"] == networks.tokens()["input_ids"].numel() * 16


class Widening(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.squash, self.head = torch.nn.Tanh(), torch.nn.Linear(8, 4)

    def forward(self, rows):
        return self.head(self.squash(rows.float()).type_as(rows))


def test_faults_between_casts_strike_the_dtype_of_the_run(space):
    model, rows = Widening(), torch.randn(6, 8)
    run = space.run(
        space.model(model, rows),
        space.data(inputs=rows, labels=model.head(-2 * rows.tanh())),
        perturb=[{"kind": "scale", "factor": -2, "on": "output", "modules": "squash"}],
        run={"precision": "fp16"},
        score={"task": "regression"},
    )
    assert run.rows()[0]["loss"] < 1e-5 < 0.1 < run.summary["clean"]["loss"]
