"""Exports the model and data of an example study in config/ to build/examples/."""

import argparse
import csv
from pathlib import Path

import fashion
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

OUT = Path(__file__).resolve().parents[1] / "build" / "examples"
FASHION_SAMPLES = 2000


def photographs(folder: Path | None) -> dict[str, Tensor]:
    """The images that folder/labels.csv lists, or else eight of noise without labels."""
    if folder is None:
        return {"inputs": torch.randn(8, 3, 224, 224)}
    import torchvision
    from PIL import Image

    transform = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    with (folder / "labels.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    images = [transform(Image.open(folder / row["file"]).convert("RGB")) for row in rows]
    return {
        "inputs": torch.stack(images),
        "labels": torch.tensor([int(row["label"]) for row in rows]),
    }


def build(name: str, images: Path | None) -> tuple[nn.Module, dict[str, Tensor]]:
    torch.manual_seed(0)
    if name == "fashion":
        inputs, labels = (tensor[:FASHION_SAMPLES] for tensor in fashion.read_split("t10k"))
        return fashion.trained(), {"inputs": inputs, "labels": labels}
    if name == "distilgpt2":
        import transformers

        hub_name = "distilbert/distilgpt2"
        text = " ".join((OUT.parents[1] / "LICENSE").read_text().split())
        tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(hub_name)(text).input_ids)
        model = transformers.AutoModelForCausalLM.from_pretrained(hub_name, use_cache=False)
        return model, {"inputs": tokens[: 8 * 128].view(8, 128)}
    if name == "squeezenet":
        import torchvision

        return torchvision.models.squeezenet1_1(), photographs(images)
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True), photographs(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["fashion", "squeezenet", "resnet18", "distilgpt2"])
    parser.add_argument("--images", type=Path, help="a folder whose labels.csv has file,label rows")
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()

    model, data = build(options.name, options.images)
    options.out.mkdir(parents=True, exist_ok=True)
    example = (data["inputs"][:2].clone(),)
    batch = torch.export.Dim("batch")
    program = torch.export.export(model.eval(), example, dynamic_shapes=[{0: batch}])
    torch.export.save(program, options.out / f"{options.name}.pt2")
    save_file(data, options.out / f"{options.name}.safetensors")


if __name__ == "__main__":
    main()
