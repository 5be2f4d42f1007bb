"""Models that people have, small, against eager PyTorch: clean, and on a replayed trial."""

import re

import jostle
import networks
import pytest
import timm
import torch
import torchvision
import transformers
from harness import assert_rewrites_keep_nonfinite, assert_scores, eager_scores
from torch import nn
from torch.nn import functional as F


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.ReLU())
        self.bottom = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16)
        )
        self.up, self.head = nn.ConvTranspose2d(16, 8, 2, 2), nn.Conv2d(32, 6, 1)

    def forward(self, images):
        skip = self.down(images)
        low = self.bottom(skip).relu()
        return self.head(
            torch.cat(
                [skip, self.up(low), F.interpolate(low, scale_factor=2.0, mode="bilinear")], 1
            )
        )


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 8), nn.Linear(32, 6)
        self.layers = kind(8, 16, 2, batch_first=True, bidirectional=True)

    def forward(self, input_ids):
        return self.head(self.layers(self.embed(input_ids))[0][:, -1])


class Regions(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 16), nn.Linear(16, 6)
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, input_ids):
        with torch.no_grad():
            x = self.embed(input_ids)
        with torch.autocast(x.device.type, enabled=False):
            return self.head(self.encoder(x.float()).mean(1))


def images(side):
    return lambda: {"inputs": torch.randn(3, 3, side, side)}


def tokens():
    return {name: tensor[:3] for name, tensor in networks.tokens().items()}


def ids():
    return {"input_ids": tokens()["input_ids"]}


def vision(name, side=64, **keys):
    return lambda: torchvision.models.get_model(name, num_classes=6, **keys), images(side)


def from_timm(name, side=64, **keys):
    return lambda: timm.create_model(name, num_classes=6, **keys), images(side)


def text(kind, name, **keys):
    small = {
        "vocab_size": 50,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "pad_token_id": 0,
    }
    config = lambda: transformers.AutoConfig.for_model(name, **small, **keys)  # noqa: E731
    return lambda: getattr(transformers, f"AutoModelFor{kind}").from_config(config()), tokens


ARCHITECTURES = {
    "squeezenet": vision("squeezenet1_1"),
    "resnet": vision("resnet18"),
    "inception": vision("inception_v3", 75, aux_logits=False, init_weights=False),
    "mobilenet_v2": vision("mobilenet_v2", width_mult=0.25),
    "mobilenet_v3": vision("mobilenet_v3_small"),
    "shufflenet": vision("shufflenet_v2_x0_5"),
    "densenet": (lambda: torchvision.models.DenseNet(8, (2, 2), 16, num_classes=6), images(32)),
    "convnext": from_timm("convnext_atto", depths=(1, 1, 1, 1)),
    "efficientnet": from_timm("test_efficientnet"),
    "nfnet": from_timm("test_nfnet"),
    "mixer": from_timm("mixer_s32_224", img_size=64),
    "vit": from_timm("vit_tiny_patch16_224", img_size=64, depth=2),
    "swin": from_timm(
        "swin_tiny_patch4_window7_224",
        56,
        img_size=56,
        depths=(2, 1),
        num_heads=(1, 2),
        embed_dim=16,
    ),
    "unet": (UNet, images(16)),
    "lstm": (lambda: Recurrent(nn.LSTM), ids),
    "gru": (lambda: Recurrent(nn.GRU), ids),
    "regions": (Regions, ids),
    "bert": text("SequenceClassification", "bert", intermediate_size=64, num_labels=6),
    "eager_bert": text("MaskedLM", "bert", intermediate_size=64, attn_implementation="eager"),
    "distilbert": text("MaskedLM", "distilbert", hidden_dim=64),
    "gpt2": text("CausalLM", "gpt2"),
    "llama": text("CausalLM", "llama", intermediate_size=64, num_key_value_heads=1),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(space, device, name):
    make_model, make_inputs = ARCHITECTURES[name]
    model, inputs = networks.build(make_model), make_inputs()

    def logits():
        output = model(inputs["inputs"]) if "inputs" in inputs else model(**inputs)
        output = getattr(output, "logits", output)
        return output.movedim(1, -1) if output.dim() == 4 else output

    clean = logits()
    labels = torch.randint(6, clean.shape[:-1])
    # Text is exported on shorter sequences than it then runs on.
    shorter = (
        {key: tensor[:, :5] for key, tensor in inputs.items()}
        if "attention_mask" in inputs
        else None
    )
    example = shorter or inputs.get("inputs", inputs)
    path = jostle.export(model, example, space.fresh(".pt2"), (0, 1) if shorter else (0,))
    run = space.run(
        path,
        space.data(**inputs, labels=labels),
        device,
        trials=2,
        perturb=[{"kind": "gaussian", "sigma": 0.1, "targets": "*"}],
        run={"precision": "fp32"},
        score={"task": "classification"},
    )
    assert_scores(
        run.summary["clean"], {"loss": eager_scores(clean.flatten(0, -2), labels.flatten())["loss"]}
    )
    model.load_state_dict(run.weights(trial=1))
    row, disturbed = run.rows()[1], logits()
    assert_scores(row, {"loss": eager_scores(disturbed.flatten(0, -2), labels.flatten())["loss"]})
    # An untrained model's loss says little, but this follows every output.
    assert row["logit_error"] == pytest.approx(
        (disturbed - clean).square().mean(-1).sqrt().mean().item(), rel=1e-3
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rewrites", [True, False])
@pytest.mark.parametrize(("precision", "limit"), [("fp16", 5e-3), ("bf16", 4e-2)])
def test_sixteen_bits_keep_the_steps_that_a_model_does_in_fp32(
    space, device, precision, limit, rewrites
):
    """Here squares overflow fp16, and positions pass what bf16 can count."""
    model, tokens = networks.build(ARCHITECTURES["llama"][0]), torch.randint(1, 50, (2, 700))
    model.model.embed_tokens.weight *= 30_000
    for layer in model.model.layers:
        layer.self_attn.q_proj.weight *= 12
        layer.self_attn.k_proj.weight *= 12
        layer.self_attn.o_proj.weight *= 20_000
    path = jostle.export(model, {"input_ids": tokens}, space.fresh(".pt2"))
    narrow = model.to({"fp16": torch.float16, "bf16": torch.bfloat16}[precision])
    expected = narrow(tokens).logits.float()
    run = space.run(
        path,
        space.data(input_ids=tokens, labels=expected),
        device,
        trials=2,
        perturb=[{"kind": "gaussian", "sigma": 1e-9, "targets": "*"}],
        run={"precision": precision, "rewrites": rewrites},
        score={"task": "regression"},
    )
    assert run.rows()[1]["loss"] ** 0.5 < limit * expected.std()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["vit", "swin", "llama", "eager_bert", "shufflenet"])
def test_sixteen_bit_rewrites_follow_the_plain_executor(space, device, name):
    make_model, make_inputs = ARCHITECTURES[name]
    model, inputs = networks.build(make_model), make_inputs()
    inputs.pop("attention_mask" if name == "llama" else "", None)
    for key, weight in model.named_parameters():
        # Untrained attention is nearly uniform, which would hide a fault in it.
        weight *= 40 if "bias_table" in key else 8 if re.search("q(kv|uery|_)|k(ey|_)", key) else 1
    path = jostle.export(model, inputs.get("inputs", inputs), space.fresh(".pt2"))
    expected = model(inputs["inputs"]) if "inputs" in inputs else model(**inputs).logits
    files = path, space.data(**inputs, labels=expected), device
    keys = {
        "perturb": [{"kind": "gaussian", "sigma": 0.2, "targets": "*"}],
        "score": {"task": "regression"},
    }
    plain = space.run(*files, **keys, run={"precision": "fp32", "rewrites": False})
    for lockstep in (1, 2):
        fast = space.run(*files, **keys, run={"precision": "fp16", "lockstep": lockstep})
        assert fast.summary["clean"]["loss"] ** 0.5 < 5e-3 * expected.square().mean().sqrt()
        for row, wanted in zip(fast.rows(), plain.rows(), strict=True):
            assert row["loss"] == pytest.approx(wanted["loss"], rel=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["vit", "swin", "llama", "eager_bert", "distilbert", "gpt2"])
def test_attention_rewrites_hide_no_nan_or_inf(space, device, name):
    make_model, make_inputs = ARCHITECTURES[name]
    model, inputs = networks.build(make_model), make_inputs()
    # The masks that a model then makes itself are those that a rewrite drops.
    inputs.pop("attention_mask", None)
    path = jostle.export(model, inputs.get("inputs", inputs), space.fresh(".pt2"))
    outputs = model(inputs["inputs"]) if "inputs" in inputs else model(**inputs).logits
    files = path, space.data(**inputs, labels=outputs), device
    rate = 0.4 / sum(weight.numel() for weight in model.parameters())
    for precision, huge in [("fp32", 1e9), ("bf16", 1e9), ("fp16", 1e4)]:
        table = {"values": [1, "nan", "inf", huge], "probabilities": ["rest", rate, rate, 8 * rate]}
        keys = {
            "trials": 60,
            "perturb": [{"kind": "table", **table, "targets": "*"}],
            "score": {"task": "regression"},
        }
        assert_rewrites_keep_nonfinite(space, files, keys, precision)
