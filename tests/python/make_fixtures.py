"""Writes the models and data that the doctest suites read, with eager PyTorch's outputs."""

import sys
from pathlib import Path

import networks
import numpy as np
import torch
from PIL import Image
from random_networks import RandomBlocks
from safetensors.torch import save_file

STUDY = """seed = 1
trials = 20
model = { path = "convnet.pt2" }
data = { path = "convnet.safetensors" }
sweep = { p = { from = 1e-6, to = 1e-3, points = 4, log = true } }
bound = { at_least = 0.9, relative = true }
protect = [{ kind = "ecc", word = 32 }]
perturb = [
  { kind = "bit_flip", rate = "p/2", format = "q3.12", bits = [0, 15] },
  { kind = "table", values = ["2^-64", 1], probabilities = [0.25, "rest"] },
  { kind = "cells", format = "int8", matrix = [[0.9, 0.1], [0.2, 0.8]] },
  { kind = "pcm", time = [1, 3600], compensated = true, per = "tile", tile_size = 64 },
]
"""


def write_files_to_damage(folder):
    pixels = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    np.save(folder / "sample.npy", pixels[:2].astype(">f4").T)
    np.savez_compressed(folder / "sample.npz", inputs=pixels, labels=np.arange(9))
    for name in ("sample.jpg", "sample.png"):
        Image.fromarray(pixels).save(folder / name)
    (folder / "sample.csv").write_text(
        'trial,tensor,index,bit\n0,"fc.weight",5,30\n1,fc.bias,2,7\n'
    )
    (folder / "sample.toml").write_text(STUDY)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    write_files_to_damage(folder)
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

    for seed in range(4):
        blocks = networks.build(lambda seed=seed: RandomBlocks(seed))
        networks.export(blocks, [images], folder / f"blocks_{seed}.pt2", batch=2)

    networks.export(networks.build(networks.Attentive), [images], folder / "attentive.pt2", batch=2)

    tokens = networks.tokens()
    networks.export(networks.build(networks.Language), tokens.values(), folder / "language.pt2")
    save_file(tokens, folder / "language.safetensors")
    save_file({name: x.detach() for name, x in eager.items()}, folder / "eager.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
