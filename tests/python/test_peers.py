"""Agreement with the tools that people move from. Each is skipped unless it is installed:

.venv/bin/pip install --no-deps mrfi pytorchfi 'aihwkit<1.2'
"""

import copy
import sys

import jostle
import numpy as np
import pytest
import torch
from harness import ROOT

sys.path.insert(0, str(ROOT / "examples"))
import fashion

pytestmark = pytest.mark.filterwarnings("ignore")
KEYS = {"seed": 1, "progress": False, "run": {"precision": "fp32"}}


@pytest.fixture(scope="module")
def data():
    return tuple(tensor[:200] for tensor in fashion.read_split("t10k"))


def accuracy(model, data):
    logits = model(data[0])
    return ((logits.argmax(1) == data[1]) & logits.isfinite().all(1)).double().mean().item()


def assert_same_mean(ours, theirs):
    print(f"jostle {np.mean(ours):.4f}, peer {np.mean(theirs):.4f}")
    error = np.sqrt(np.var(ours) / len(ours) + np.var(theirs) / len(theirs))
    assert abs(np.mean(ours) - np.mean(theirs)) < 3.5 * error


@pytest.mark.parametrize("per_value", [1e-4, 1e-3, 3e-3])
def test_mrfi_curve(data, per_value):
    mrfi = pytest.importorskip("mrfi")
    torch.manual_seed(0)
    np.random.seed(0)
    injector = {
        "type": "weight",
        "name": ["weight"],
        "enabled": True,
        "module_type": ["Conv2d", "Linear"],
        "selector": {"method": "RandomPositionByRate", "poisson": True, "rate": per_value},
        "error_mode": {"method": "FloatRandomBitFlip", "floattype": "float32"},
    }
    faulty = mrfi.MRFI(fashion.trained(), mrfi.EasyConfig({"faultinject": [injector]}))
    ours = jostle.run(
        fashion.trained(),
        data,
        perturb={"kind": "bit_flip", "rate": per_value / 32},
        trials=400,
        **KEYS,
    )
    assert_same_mean(ours.to_pandas().top1, [accuracy(faulty, data) for _ in range(400)])


def test_pytorchfi_single_faults(data):
    core = pytest.importorskip("pytorchfi.core")
    model = fashion.trained()
    layers = [
        f"{name}.weight"
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Conv2d)
    ]
    flips = {"kind": "bit_flip", "count": 1, "roles": ["conv"], "bits": [22, 25, 26, 31]}
    results = jostle.run(model, data, perturb=flips, trials=8, **KEYS)
    injector = core.fault_injection(model, 1, input_shape=[1, 28, 28], use_cuda=False)
    for row in results.to_pandas().to_dict("records"):
        k, channel, y, x = np.unravel_index(row["index"], model.get_parameter(row["tensor"]).shape)
        faulty = injector.declare_weight_fi(
            layer_num=[layers.index(row["tensor"])],
            k=[k],
            dim1=[channel],
            dim2=[y],
            dim3=[x],
            value=[row["new"]],
        )
        torch.testing.assert_close(
            results.outputs(0, row["trial"], "cpu"), faulty(data[0]), rtol=1e-4, atol=1e-4
        )


@pytest.mark.parametrize("seconds", [1, 86_400, 31_536_000])
def test_aihwkit_pcm(data, seconds):
    pytest.importorskip("aihwkit")
    from aihwkit.inference import PCMLikeNoiseModel
    from aihwkit.nn.conversion import convert_to_analog
    from aihwkit.simulator.configs import TorchInferenceRPUConfig

    torch.manual_seed(0)
    config = TorchInferenceRPUConfig(
        noise_model=PCMLikeNoiseModel(g_max=25.0), drift_compensation=None
    )
    config.forward.is_perfect = True
    config.mapping.weight_scaling_omega, config.mapping.max_input_size = 1.0, 0
    model = fashion.trained()
    results = jostle.run(
        model,
        data,
        perturb={"kind": "pcm", "time": seconds, "compensated": False},
        trials=100,
        **KEYS,
    )

    analog, theirs = convert_to_analog(copy.deepcopy(model), config).eval(), []
    for _ in range(100):
        analog.program_analog_weights()
        analog.drift_analog_weights(seconds)
        theirs.append(accuracy(analog, data))
    assert_same_mean(results.to_pandas().top1, theirs)

    clean = model.fc.weight.data
    read = (analog.fc(torch.eye(clean.shape[1])) - model.fc.bias).T
    errors = [
        (weights - clean) * clean.sign() for weights in (results.state_dict()["fc.weight"], read)
    ]
    assert_same_mean(*(error.flatten().numpy() for error in errors))
    assert errors[0].std().item() == pytest.approx(errors[1].std().item(), rel=0.05)
