"""Number formats and memory codes in NumPy and PyTorch, written apart from jostle's own."""

import numpy as np
import torch
from harness import bits_of

FLOATS = {
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
}


class Stored:
    """A tensor as the codes that a memory holds, in row-major order."""

    def __init__(self, tensor, name="fp32", per="tensor"):
        self.shape, self.dtype = tensor.shape, FLOATS.get(name)
        if self.dtype:
            self.width = 8 * self.dtype.itemsize
            self.codes = bits_of(tensor.to(self.dtype)).astype(np.int64)
            return
        rows = tensor.numpy().reshape(len(tensor), -1)
        if name.startswith("q"):
            whole, fraction = map(int, name[1:].split("."))
            self.width, self.scale = 1 + whole + fraction, np.float32(2.0**-fraction)
        else:
            self.width = int(name[3:])
            peaks = np.abs(rows).max(axis=1 if per == "channel" else None, keepdims=True)
            self.scale = peaks / np.float32(2 ** (self.width - 1) - 1)
        half = 2 ** (self.width - 1)
        self.codes = np.rint(rows / self.scale).clip(-half, half - 1).astype(np.int64).ravel() % (
            2 * half
        )

    def values(self, codes=None):
        codes = self.codes if codes is None else codes
        if self.dtype:
            raw = codes.astype(f"u{self.dtype.itemsize}").view(f"i{self.dtype.itemsize}")
            return torch.tensor(raw).view(self.dtype).float().view(self.shape)
        half = 2 ** (self.width - 1)
        signed = ((codes + half) % (2 * half) - half).astype(np.float32).reshape(self.shape[0], -1)
        return torch.tensor(signed * self.scale).view(self.shape)


def flipped(stored, name, faults):
    codes = stored.codes.copy()
    for tensor, index, bit in faults:
        if tensor == name:
            codes[index] ^= 1 << bit
    return stored.values(codes)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def errors_per_word(flips, weights_per_word):
    """How many bits differ in each run of neighbouring weights."""
    return np.bitwise_count(flips).reshape(-1, weights_per_word).sum(1)
