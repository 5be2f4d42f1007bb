"""Builds a workload's model and data, and exports them for jostle."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from workloads import Workload, find

SEQUENCE = 128

# The default Llama has seven billion parameters. This is one of GPT-2's size.
SMALL_DECODER = {
    "vocab_size": 32_000,
    "hidden_size": 768,
    "intermediate_size": 2048,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "num_key_value_heads": 4,
}
TEXT_MODELS: dict[str, dict[str, int]] = {"bert": {}, "gpt2": {}, "llama": SMALL_DECODER}


class Logits(nn.Module):
    """A Hugging Face model that takes token ids and returns one row of logits for each sample."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor) -> Tensor:
        logits: Tensor = self.model(input_ids).logits
        return logits


def cifar_network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 32), (32, 64), (64, 128)]:
        for width in (inputs, outputs):
            layers += [nn.Conv2d(width, outputs, 3, padding=1, bias=False)]
            layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 16, 10))


def build_model(name: str) -> nn.Module:
    """With random weights, which cost the same to run as trained ones."""
    if name == "cifar":
        return cifar_network()
    if name in TEXT_MODELS:
        import transformers

        config = transformers.AutoConfig.for_model(
            name, pad_token_id=0, use_cache=False, **TEXT_MODELS[name]
        )

        return Logits(transformers.AutoModelForSequenceClassification.from_config(config))
    import torchvision

    if name in torchvision.models.list_models():
        model: nn.Module = torchvision.models.get_model(name)
        return model
    import timm

    return timm.create_model(name)


def build(workload: Workload) -> tuple[nn.Module, Tensor, Tensor]:
    torch.manual_seed(0)
    model = build_model(workload.model).eval().requires_grad_(False)
    if isinstance(model, Logits):
        inputs = torch.randint(1, 30_000, (workload.samples, SEQUENCE))
    else:
        side = 32 if workload.model == "cifar" else 224
        inputs = torch.randn(workload.samples, 3, side, side)
    return model, inputs, torch.randint(2, (workload.samples,))


def export(model: nn.Module, inputs: Tensor, labels: Tensor, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    example = torch.cat([inputs[:1], inputs[:1]])
    program = torch.export.export(model, (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, folder / "model.pt2")
    save_file({"inputs": inputs, "labels": labels}, folder / "data.safetensors")


if __name__ == "__main__":
    export(*build(find(sys.argv[1])), Path(sys.argv[2]))
