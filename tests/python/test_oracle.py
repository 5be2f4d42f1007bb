"""PyTorch is the oracle: a replayed trial in the eager model gives the recorded scores."""

import json
import zipfile

import networks
import pytest
import torch
from harness import FIXTURES, assert_scores, eager_scores, jostle
from safetensors.torch import load_file
from torch.nn import functional as F

NOISE = [{"kind": "gaussian", "sigma": 0.1, "targets": "*"}]
FP32 = {"precision": "fp32"}


@pytest.mark.parametrize("rewrites", [True, False])
def test_replayed_trial(space, device, convnet, rewrites):
    data = load_file(FIXTURES / "convnet.safetensors")
    run = space.run(device=device, perturb=NOISE, run={**FP32, "rewrites": rewrites, "batch": 16})
    clean, before = convnet(data["inputs"]), networks.build(networks.ConvNet).state_dict()
    weights, row = run.weights(trial=2), run.rows()[2]
    convnet.load_state_dict(weights)
    logits = convnet(data["inputs"])
    assert_scores(row, eager_scores(logits, data["labels"], clean))
    assert row["changed"] == sum((weights[name] != before[name]).sum() for name in before)
    kl = F.kl_div(logits.log_softmax(1), clean.softmax(1), reduction="batchmean")
    assert row["kl"] == pytest.approx(kl.item(), rel=1e-3)


@pytest.mark.parametrize(("sigma", "dtype"), [(0.1, torch.float16), (0.001, torch.float32)])
def test_half_model_replays_in_the_dtype_that_ran(space, device, convnet, sigma, dtype):
    data = load_file(FIXTURES / "convnet.safetensors")
    perturb = [{"kind": "gaussian", "sigma": sigma}]
    run = space.run("convnet_fp16", FIXTURES / "convnet.safetensors", device, perturb=perturb)
    weights = run.weights()
    assert weights["fc.weight"].dtype == dtype
    convnet.load_state_dict(weights)
    expected = eager_scores(convnet(data["inputs"].half().float()), data["labels"])
    assert_scores(run.rows()[0], expected, loss=5e-3, share=0.03)


def test_next_token_scores_leave_padding_out(space, device):
    tokens, model = networks.tokens(), networks.build(networks.Language)
    run = space.run(
        "language",
        device=device,
        perturb=NOISE,
        run={**FP32, "batch": 4},
        score={"task": "next_token"},
    )
    model.load_state_dict(run.weights(trial=1))
    kept = tokens["attention_mask"][:, 1:].bool()
    expected = eager_scores(
        model(**tokens)["logits"][:, :-1][kept], tokens["input_ids"][:, 1:][kept]
    )
    assert_scores(run.rows()[1], expected)
    assert run.rows()[1]["perplexity"] == pytest.approx(torch.e ** expected["loss"], rel=1e-3)


def test_multiple_choice_ranks_answers_by_likelihood(space, device):
    tokens, model = networks.tokens(30), networks.build(networks.Language)
    answer = tokens["attention_mask"] * (torch.arange(7) >= 2)
    labels = torch.arange(5)
    grouped = {name: x.view(5, 6, 7) for name, x in {**tokens, "continuation": answer}.items()}
    run = space.run(
        "language",
        space.data(**grouped, labels=labels),
        device,
        run={"batch": 2},
        score={"task": "multiple_choice"},
    )
    log_p = model(**tokens)["logits"][:, :-1].log_softmax(2)
    each = log_p.gather(2, tokens["input_ids"][:, 1:, None])[..., 0] * answer[:, 1:]
    assert_scores(run.rows()[0], eager_scores(each.sum(1).view(5, 6), labels))


def test_regression_on_a_chosen_output(space, device):
    tokens, model = networks.tokens(), networks.build(networks.Language)
    targets = torch.randn(11, 16)
    run = space.run(
        "language",
        space.data(**tokens, labels=targets),
        device,
        model_keys={"output": "pooled"},
        score={"task": "regression"},
    )
    assert_scores(run.rows()[0], {"loss": F.mse_loss(model(**tokens)["pooled"], targets).item()})
    assert run.rows()[0]["top1"] is None


def test_clean_outputs_that_do_not_fit_are_computed_again(space, device):
    data = space.data(**networks.tokens(4000))
    keys = {"perturb": NOISE, "run": {"batch": 100, "streams": 1, "lockstep": 1}}
    kept = space.run("language", data, device, **keys)
    keys["run"]["memory"] = kept.summary["run"]["devices"][0]["planned_bytes"] - 3_000_000
    recomputed = space.run("language", data, device, **keys)
    assert "clean outputs recomputed" in recomputed.log
    assert recomputed.rows() == kept.rows()


def test_model_exported_on_another_device(space, device):
    moved = space.fresh(".pt2")
    with zipfile.ZipFile(FIXTURES / "language.pt2") as old, zipfile.ZipFile(moved, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith(".json"):
                content = content.replace(b'"cpu", "index": null', b'"cuda", "index": 5')
                assert b'"cuda"' in content
                json.loads(content)
            new.writestr(name, content)
    data = FIXTURES / "language.safetensors"
    rows = space.run(moved, data, device, perturb=NOISE).rows()
    assert rows == space.run("language", device=device, perturb=NOISE).rows()


def test_inspect_lists_inputs_outputs_and_roles():
    lines = [
        " ".join(line.split())
        for line in jostle("inspect", FIXTURES / "language.pt2").stdout.splitlines()
    ]
    assert "input_ids [batch, 7] int64" in lines
    assert "logits [batch, 7, 50] float32" in lines
    assert "embed.weight = head.weight linear, embedding [50, 16] float32 800" in lines
