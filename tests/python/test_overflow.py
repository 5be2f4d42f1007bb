"""In fp16, a step that overflows does so even if the next would bring it back into range."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F


class Steps(nn.Module):
    """Once the weights are 1,024 times as large, each first step makes 81,920 from fives."""

    def __init__(self, rest):
        super().__init__()
        self.rest = rest
        self.weight = nn.Parameter(torch.ones(16, 16, 1, 1))
        self.gain = nn.Parameter(torch.full([16], 0.25))
        self.norm = nn.BatchNorm2d(16)
        self.norm.running_var *= 16

    def convolve(self, x):
        return F.conv2d(x, self.weight)

    def multiply(self, x):
        return F.linear(x, self.weight.flatten(1))

    def forward(self, x):
        return self.rest(self, x).flatten(1)


def attention(steps, x):
    return (steps.multiply(x / 16) @ x.mT).softmax(-1) @ x


def rms_norm(steps, x):
    x = steps.multiply(x / 16)
    return steps.gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


STEPS = {
    "norm": lambda steps, x: steps.norm(steps.convolve(x)).relu(),
    "gain": lambda steps, x: steps.multiply(x) * steps.gain,
    "residual": lambda steps, x: x * -8192 + steps.convolve(x),
    "activation": lambda steps, x: F.silu(steps.multiply(-x)),
    "attention": attention,
    "rms_norm": rms_norm,
}


@pytest.mark.parametrize("name", STEPS)
def test_grown_weights_overflow_as_in_eager_pytorch(space, device, name):
    model, inputs = Steps(STEPS[name]).eval(), torch.full([3, 16, 16, 16], 5.0)
    files = space.model(model, inputs), space.data(inputs=inputs), device
    grow = {"kind": "scale", "factor": 1024, "targets": "weight"}
    run = space.run(*files, perturb=[grow], run={"precision": "fp16"})
    (outputs,) = load_file(run.replay("--outputs", ".safetensors", 0, 0)).values()

    model.weight *= 1024
    rounded_once = model(inputs).half()
    expected = model.half()(inputs.half())
    assert rounded_once.isfinite().all()
    assert (expected != rounded_once).all()
    torch.testing.assert_close(outputs.half(), expected, equal_nan=True)
    assert {row["nonfinite"] for row in run.rows()} == {float(not expected.isfinite().all())}
