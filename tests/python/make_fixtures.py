"""Writes the models and data that the doctest suites read, with eager PyTorch's outputs."""

import sys
from pathlib import Path

import networks
import torch
from safetensors.torch import save_file


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    eager = {}
    images = networks.images()
    convnet = networks.build(networks.ConvNet)
    eager["convnet"] = convnet(images)
    labels = eager["convnet"].argmax(1)
    labels[::4] = torch.arange(10)
    save_file({"inputs": images, "labels": labels}, folder / "convnet.safetensors")
    networks.export(convnet, [images], folder / "convnet.pt2")
    networks.export(convnet, [images], folder / "convnet_fixed.pt2", batch=8)
    for name, dtype in [("fp16", torch.float16), ("bf16", torch.bfloat16)]:
        narrow = networks.build(networks.ConvNet).to(dtype)
        networks.export(narrow, [images.to(dtype)], folder / f"convnet_{name}.pt2")
    for weight in convnet.parameters():
        weight.data *= 1.25
    eager["convnet_scaled"] = convnet(images)

    networks.export(networks.build(networks.Scribbler), [images], folder / "scribbler.pt2")
    eager["scribbler"] = networks.build(networks.Scribbler)(images.clone())[0]
    save_file({"inputs": images, "labels": labels % 8}, folder / "scribbler.safetensors")

    for name, kind, width in [
        ("ones", networks.Ones, 512),
        ("wide", networks.Wide, 300),
        ("identity", networks.Identity, 8),
        ("picky", networks.Picky, 8),
    ]:
        model, rows = networks.build(kind), torch.randn(5, width)
        networks.export(model, [rows], folder / f"{name}.pt2")
        save_file({"inputs": rows, "labels": torch.arange(5)}, folder / f"{name}.safetensors")
        eager[name] = model(rows)

    tokens = networks.tokens()
    networks.export(networks.build(networks.Language), tokens.values(), folder / "language.pt2")
    save_file(tokens, folder / "language.safetensors")
    save_file({name: x.detach() for name, x in eager.items()}, folder / "eager.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
