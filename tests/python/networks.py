"""Small networks that between them use every feature of the model reader."""

import torch
from torch import nn
from torch.nn import functional as F


def randomise_norms(model):
    """Fresh batch norms are nearly the identity, which would hide a wrong fold."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.5, 1.5)
            if module.affine:
                module.weight.data.uniform_(0.5, 1.5)
                module.bias.data.normal_(0, 0.2)
    return model.eval()


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        self.stem_norm = nn.BatchNorm2d(16)
        self.block = nn.Conv2d(16, 16, 3, padding="same")
        self.block_norm = nn.BatchNorm2d(16)
        self.left = nn.Conv2d(16, 8, 1)
        self.right = nn.Conv2d(16, 16, 3, padding=1, groups=2)
        self.fc = nn.Linear(24 * 4 * 4, 10)

    def forward(self, images):
        x = F.max_pool2d(self.stem_norm(self.stem(images)).relu_(), 3, 2, 1)
        y = self.block_norm(self.block(x))
        y += x
        y = y.relu_()
        y = torch.cat([self.left(y).relu(), self.right(y).relu()], 1)
        y = F.max_pool2d(y, 2)
        return 8 * self.fc(y.view(y.size(0), -1))


class Ones(nn.Module):
    """Its weights are all 1, so a replayed weight is the factor that was drawn for it."""

    def __init__(self):
        super().__init__()
        self.a = nn.Linear(512, 512, bias=False)
        self.b = nn.Linear(512, 512, bias=False)
        for weight in self.parameters():
            weight.data.fill_(1)

    def forward(self, x):
        return self.b(self.a(x))


class Wide(nn.Module):
    """Enough weights for statistics, in tensors of unequal size and channels of unequal scale."""

    def __init__(self):
        super().__init__()
        self.big = nn.Linear(300, 400, bias=False)
        self.small = nn.Linear(400, 25, bias=False)
        self.big.weight.data *= torch.logspace(-1, 1, 400)[:, None]

    def forward(self, x):
        return self.small(self.big(x).relu())


class Identity(nn.Module):
    """Its outputs are its inputs, so a test can choose the logits that are scored."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(8))

    def forward(self, x):
        return x * self.gain


class Language(nn.Module):
    """Two inputs, named outputs, tied weights, and a matrix stored [in, out] as in GPT-2."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.mix = nn.Parameter(torch.randn(16, 24) * torch.logspace(-2, 0, 24))
        self.mix_bias = nn.Parameter(torch.randn(24))
        self.back = nn.Linear(24, 16)
        self.norm = nn.LayerNorm(16)
        self.head = nn.Linear(16, 50, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("offset", torch.randn(16), persistent=False)

    def forward(self, input_ids, attention_mask):
        batch, length = input_ids.shape
        with torch.no_grad():
            positions = torch.arange(length, device=input_ids.device)[:, None] / length
        x = self.embed(input_ids) + (positions.to(self.offset.dtype) * self.offset)
        x = (x * attention_mask[..., None]).cumsum(1)
        hidden = torch.addmm(self.mix_bias, x.view(batch * length, 16), self.mix).tanh()
        x = self.norm(x + self.back(hidden).view(batch, length, 16))
        return {"pooled": x.mean(1), "logits": self.head(x)}


class Scribbler(nn.Module):
    """Writes to its input, to a buffer and through a view."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3)
        self.register_buffer("shift", torch.ones(8))

    def forward(self, images):
        images.mul_(2)
        self.shift.add_(1)
        x = self.conv(images)
        x.view(x.size(0), -1)[:, :100].zero_()
        return x.mean((2, 3)) * self.shift, x


class Picky(nn.Module):
    """A size inside it depends on the data, so no CUDA graph can hold it."""

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(8, 8)

    def forward(self, x):
        return self.fc(x) + self.fc.weight[self.fc.weight > 0].sum() * x


class Attentive(nn.Module):
    """Attention spelled out with a bias, and then with keys that two heads share."""

    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(4, 12, 12))

    def forward(self, images):
        x = images.reshape(-1, 4, 12, 16)
        x = (x * 0.25 @ x.transpose(-2, -1) + self.bias).softmax(-1) @ x
        shared = x[:, :2].unsqueeze(2).expand(-1, 2, 2, 12, 16).reshape(x.shape)
        return F.scaled_dot_product_attention(x, shared, shared).mean((1, 2))


def build(kind):
    torch.manual_seed(0)
    return randomise_norms(kind())


def images(count=37):
    return torch.randn(count, 3, 16, 16, generator=torch.Generator().manual_seed(1))


def tokens(count=11, length=7):
    generator = torch.Generator().manual_seed(2)
    lengths = torch.randint(3, length + 1, (count, 1), generator=generator)
    return {
        "input_ids": torch.randint(50, (count, length), generator=generator),
        "attention_mask": (torch.arange(length) < lengths).long(),
    }


def export(model, inputs, path, batch=None):
    """With a dynamic batch, or else for exactly `batch` samples."""
    examples = tuple(x[: batch or 2].clone() for x in inputs)
    shapes = None if batch else [{0: torch.export.Dim.DYNAMIC} for _ in inputs]
    torch.export.save(torch.export.export(model, examples, dynamic_shapes=shapes), path)
    return path
