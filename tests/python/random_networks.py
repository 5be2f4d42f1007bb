"""Seeded networks that between them hold every pattern that a rewrite looks for."""

import math
import random

import torch
from torch import nn
from torch.nn import functional as F

ACTIVATIONS = [nn.ReLU, nn.ReLU, nn.ReLU6, nn.SiLU, nn.Hardswish]
WIDTH = 16


class RandomNet(nn.Module):
    """Branches, in-place operators, shared layers and a sequence head, chosen by the seed."""

    def __init__(self, seed):
        super().__init__()
        choose = random.Random(seed).choice
        side = choose([3, 5])
        self.stem = nn.Sequential(
            nn.Conv2d(3, WIDTH, side, choose([1, 2]), side // 2),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(choose([2, 3]), 2, ceil_mode=choose([True, False])),
        )
        self.layers, self.steps = nn.ModuleList(), []
        for step in range(5):
            side = choose([1, 3])
            parts = [
                nn.Conv2d(WIDTH, WIDTH, side, padding=side // 2, groups=choose([1, 1, 2, WIDTH])),
                choose([nn.BatchNorm2d(WIDTH), nn.Identity()]),
            ]
            self.layers.append(nn.Sequential(*parts[:: choose([1, 1, -1])]))
            join = choose(["add", "add_", "cat", "gate", "none"])
            activation = choose(ACTIVATIONS)(inplace=choose([True, False]))
            self.steps.append((choose([step, step, 0]), choose(range(step + 1)), join, activation))
        self.narrow = nn.Conv2d(2 * WIDTH, WIDTH, 1)
        self.norm, self.up, self.down = (
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 32),
            nn.Linear(32, WIDTH),
        )
        self.head = nn.Linear(WIDTH, 10)
        self.position, self.spelled_out = choose([0, -1, None]), choose([True, False])

    def gelu(self, x):
        if not self.spelled_out:
            return F.gelu(x)
        return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x.pow(3.0))))

    def forward(self, images):
        values = [self.stem(images)]
        for layer, other, join, activation in self.steps:
            x = self.layers[layer](values[-1])
            if join == "add":
                x = values[other] + x
            elif join == "add_":
                x += values[other]
            elif join == "cat":
                x = self.narrow(torch.cat([x.relu(), self.layers[0](values[other])], 1))
            elif join == "gate":
                x = x * values[other].mean((2, 3), keepdim=True).sigmoid()
            values.append(activation(x))
        x = values[-1].flatten(2).transpose(1, 2)
        x = x + x.mean(1, keepdim=True)
        x = x + F.dropout(self.down(self.gelu(self.up(self.norm(x)))), 0.1, training=False)
        return 4 * self.head(x.mean(1) if self.position is None else x[:, self.position])


class RandomBlocks(nn.Module):
    """Growing concatenations, gates, shortcuts, layer scales and attention, varied by the seed."""

    def __init__(self, seed):
        super().__init__()
        choose = random.Random(seed).choice
        self.stem = nn.Conv2d(3, WIDTH, 3, 2, 1)
        self.dense = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(WIDTH + 8 * step),
                choose(ACTIVATIONS)(),
                nn.Conv2d(WIDTH + 8 * step, WIDTH, 1),
                nn.Conv2d(WIDTH, 8, 3, padding=1),
                choose([nn.Identity, nn.Identity, nn.Tanh])(),
            )
            for step in range(3)
        )
        self.squeeze = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(40, 6, 1),
            nn.SiLU(),
            nn.Conv2d(6, 40, 1),
            nn.Sigmoid(),
        )
        self.narrow, self.mix = nn.Conv2d(40, WIDTH, 1), nn.Linear(WIDTH, WIDTH)
        self.widen, self.shortcut = nn.Conv2d(WIDTH, 64, 1), nn.Conv2d(40, 64, 1, stride=2)
        self.follow = nn.Conv2d(64, WIDTH, 1)
        self.scale = nn.Parameter(torch.randn(WIDTH, 1, 1))
        self.attend, self.head = (nn.Parameter(torch.randn(WIDTH, n) / 4) for n in (3 * WIDTH, 10))
        self.bias = nn.Parameter(torch.randn(3 * WIDTH))
        self.gain = nn.Parameter(torch.rand(WIDTH) + 0.5)
        self.near_miss = seed == 3
        self.growth = ["list", "append", "prepend"][seed % 3]
        self.mask = ["causal", "open", "band", "data"][seed % 4]

    def grow(self, x):
        parts = [x]
        for layer in self.dense:
            parts.append(layer(x))
            joined = {"list": parts, "append": [x, parts[-1]], "prepend": [parts[-1], x]}
            x = torch.cat(joined[self.growth], 1)
        return x

    def rms_norm(self, x):
        wide = x.float()
        squares = wide.pow(2).mean(1 if self.near_miss else -1, keepdim=True)
        return self.gain * (wide * torch.rsqrt(squares + 1e-6)).type_as(x)

    def rotate(self, x):
        angles = (torch.arange(x.shape[2]).float()[:, None] / torch.arange(1, 1 + WIDTH))[
            None, None
        ]
        first, second = x[..., : WIDTH // 2], x[..., WIDTH // 2 :]
        turned = torch.cat([-first, second] if self.near_miss else [-second, first], -1)
        return x * angles.cos().type_as(x) + turned * angles.sin().type_as(x)

    def mask_for(self, x):
        places = torch.arange(x.shape[1])
        behind = (places[:, None] - places).expand(x.shape[0], 1, -1, -1)
        if self.mask == "data":
            return (behind == 0) | (x[:, None, None, :, 0].abs() < 1e30)
        return behind >= {"causal": 0, "open": -len(places), "band": -2}[self.mask]

    def forward(self, images):
        x = self.grow(self.stem(images))
        x = x.view(-1, 4, 10, 8, 8).transpose(1, 2).contiguous().view(x.shape)
        pooled = F.avg_pool2d(self.narrow(self.squeeze(x) * x), 2)
        wide = (self.widen(pooled) + self.shortcut(x)).relu()
        x = self.follow(wide) * wide[:, :WIDTH].sigmoid()
        x = self.scale * self.mix(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) + x
        x = self.rms_norm(F.pad(x.flatten(2).transpose(1, 2).contiguous(), (0, 0)))
        x = x.roll(3, -1 if self.near_miss else 1)
        heads = torch.addmm(self.bias, x.view(-1, WIDTH), self.attend).view(*x.shape[:2], -1)
        query, key, value = heads[:, None].split(WIDTH, -1)
        x = F.scaled_dot_product_attention(
            self.rotate(query), self.rotate(key), value, self.mask_for(x)
        )
        return 4 * x.mean((1, 2)) @ self.head
