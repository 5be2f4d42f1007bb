"""The demo's network and data. Run this file to train examples/fashion.safetensors again."""

import gzip
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

DATASET = Path("/usr/share/datasets/fashion-mnist")
WEIGHTS = Path(__file__).with_suffix(".safetensors")
EPOCHS = 4
BATCH = 128


def conv_norm(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )


class FashionNet(nn.Module):
    """Two strided convolutions, a residual block and a linear classifier."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_norm(1, 16, stride=2)
        self.down = conv_norm(16, 32, stride=2)
        self.block1 = conv_norm(32, 32)
        self.block2 = conv_norm(32, 32)
        self.fc = nn.Linear(32 * 7 * 7, 10)

    def forward(self, images: Tensor) -> Tensor:
        x = self.down(self.stem(images).relu()).relu()
        x = (self.block2(self.block1(x).relu()) + x).relu()
        logits: Tensor = self.fc(x.flatten(1))
        return logits


def read_split(split: str) -> tuple[Tensor, Tensor]:
    """Images scaled to 0..1 and labels of the "train" or "t10k" split."""

    def read(name: str, header_bytes: int) -> Tensor:
        raw = gzip.decompress((DATASET / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(raw, np.uint8, offset=header_bytes))

    return read("images-idx3", 16).view(-1, 1, 28, 28) / 255, read("labels-idx1", 8).long()


def trained() -> FashionNet:
    model = FashionNet()
    model.load_state_dict(load_file(WEIGHTS))
    return model.eval()


def train() -> None:
    torch.manual_seed(0)
    images, labels = read_split("train")
    model = FashionNet()
    optimiser = torch.optim.AdamW(model.parameters())
    steps = EPOCHS * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(model(images[batch]), labels[batch])
            )
            optimiser.step()
            schedule.step()
    save_file(model.state_dict(), WEIGHTS)
    images, labels = read_split("t10k")
    print(f"test accuracy {(trained()(images).argmax(1) == labels).float().mean():.4f}")


if __name__ == "__main__":
    train()
