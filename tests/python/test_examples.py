"""Every study in config/ runs, and pretrained models agree with eager PyTorch."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import timm
import torch
import transformers
from harness import PHOTOGRAPHS, ROOT, assert_scores, eager_scores
from safetensors.torch import load_file


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")

    def prepare(name):
        if not (folder / f"{name}.pt2").exists():
            images = ["--images", PHOTOGRAPHS] if PHOTOGRAPHS.exists() else []
            script = ROOT / "examples" / "prepare.py"
            subprocess.run([sys.executable, script, name, "--out", folder, *images], check=True)
        return folder / f"{name}.pt2", load_file(folder / f"{name}.safetensors")

    return prepare


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.toml")), ids=lambda path: path.stem)
def test_example_study(space, prepared, path):
    study = tomllib.loads(path.read_text())
    model, data = prepared(Path(study.pop("model")["path"]).stem)
    few = space.data(**{name: tensor[:2] for name, tensor in data.items()})
    del study["data"]
    rows = space.run(model, few, **{**study, "trials": 2}).rows()
    assert any(row["changed"] > 0 and row["logit_error"] != 0 for row in rows)


def test_demo_network_is_trained(space, prepared):
    model, data = prepared("fashion")
    assert space.run(model, space.data(**data), trials=1).summary["clean"]["top1"] > 0.9


@pytest.mark.skipif(not PHOTOGRAPHS.exists(), reason="the labelled photographs are absent")
def test_resnet18_on_photographs(space, prepared, device):
    path, data = prepared("resnet18")
    perturb = [{"kind": "gaussian", "sigma": 0.1}]
    run = space.run(
        path, space.data(**data), device, trials=2, perturb=perturb, run={"precision": "fp32"}
    )
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    clean = torch.cat([model(batch) for batch in data["inputs"].split(16)])
    assert_scores(run.summary["clean"], eager_scores(clean, data["labels"]))
    model.load_state_dict(run.weights(trial=1))
    logits = torch.cat([model(batch) for batch in data["inputs"].split(16)])
    assert_scores(run.rows()[1], eager_scores(logits, data["labels"], clean))


def test_distilgpt2_perplexity(space, prepared):
    path, data = prepared("distilgpt2")
    tokens, perturb = data["inputs"][:2], [{"kind": "gaussian", "sigma": 0.1}]
    run = space.run(
        path, space.data(inputs=tokens), trials=1, perturb=perturb, score={"task": "next_token"}
    )
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    for scores in (run.summary["clean"], run.rows()[0]):
        eager = model(tokens, labels=tokens).loss.exp().item()
        assert scores["perplexity"] == pytest.approx(eager, rel=1e-4)
        model.load_state_dict(run.weights())
