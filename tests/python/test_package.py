"""The Python package, and the examples in its page of the docs."""

import _thread
import os
import re
import threading
from pathlib import Path

import jostle
import networks
import pytest
import torch
from harness import ROOT
from serving import wait_until
from torch.utils.data import DataLoader, TensorDataset

NOISE = {"kind": "gaussian", "sigma": [0.05, 0.2]}
KEYS = {"perturb": NOISE, "trials": 3, "run": {"precision": "fp32"}, "progress": False}


@pytest.fixture
def data():
    return networks.images(10), torch.arange(10)


def test_results_and_an_untouched_model(convnet, data):
    convnet.train().stem_norm.eval()
    before = {name: tensor.clone() for name, tensor in convnet.state_dict().items()}
    results = jostle.run(convnet, data, **KEYS)
    assert (convnet.training, convnet.stem_norm.training) == (True, False)
    torch.testing.assert_close(convnet.state_dict(), before, rtol=0, atol=0)

    table = results.to_pandas()
    assert list(table.sigma) == [0.05] * 3 + [0.2] * 3
    assert list(results.plot().lines[0].get_ydata()) == pytest.approx(
        list(table.groupby("sigma").top1.mean())
    )
    assert "95% interval" in repr(results)
    convnet.eval().load_state_dict(results.state_dict(1, 2))
    torch.testing.assert_close(results.outputs(1, 2), convnet(data[0]), rtol=1e-4, atol=1e-4)
    folder = results.folder
    del results
    assert not folder.exists()


def test_any_form_of_data_resumes_the_same_folder(space, convnet, data):
    out, dataset = space.fresh(), TensorDataset(*data)
    first = jostle.run(convnet, data, out=out, **KEYS).to_pandas()
    for given in (
        dataset,
        DataLoader(dataset, batch_size=3),
        {"inputs": data[0].numpy(), "labels": data[1]},
    ):
        assert jostle.run(convnet, given, out=out, **KEYS).to_pandas().equals(first)
    convnet.fc.bias.data += 1
    with pytest.raises(jostle.BadInputError, match="different model"):
        jostle.run(convnet, data, out=out, **KEYS)
    with pytest.raises(jostle.BadInputError, match=r"^perturb\[0\].sigm is not a known key"):
        jostle.run(convnet, data, perturb={"kind": "gaussian", "sigm": 1})


def test_ctrl_c_stops_the_run_and_keeps_its_trials(space, convnet, data):
    out = space.fresh()
    threading.Thread(
        target=lambda: wait_until((out / "results.sqlite-wal").exists) and _thread.interrupt_main()
    ).start()
    with pytest.raises(KeyboardInterrupt):
        jostle.run(convnet, data, out=out, **{**KEYS, "trials": 10**9})
    assert len(jostle.Results(out).to_pandas()) > 0


def test_the_same_call_on_a_service(serve, convnet, data):
    service = serve()
    remote = jostle.run(convnet, data, url=service.url, token_file=service.root / "token", **KEYS)
    local = jostle.run(convnet, data, **KEYS)
    assert remote.to_pandas().equals(local.to_pandas())
    torch.testing.assert_close(remote.state_dict(1, 1), local.state_dict(1, 1), rtol=0, atol=0)


def test_another_torch_is_named(tmp_path, monkeypatch):
    (tmp_path / "torch-version").write_text("2.0.0")
    monkeypatch.delenv("JOSTLE_PROGRAM")
    monkeypatch.setattr(jostle._program, "BUILT", tmp_path)
    with pytest.raises(jostle.JostleError, match=r"built for torch 2\.0\.0, but this Python has"):
        jostle._program.call("--version")


def test_examples_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    scope = {}
    for page in ("docs/python.md", "docs/check.md", "README.md"):
        for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S):
            exec(example, scope)
    scope["test_model_is_as_robust_as_before"]()
    assert {"model.pt2", "noise.svg"} <= {Path(name).name for name in os.listdir()}
