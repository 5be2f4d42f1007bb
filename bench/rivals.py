"""The PyTorch that jostle is measured against, as a process that compare.py drives.

It exports the workload and compiles, prints "ready", waits for a line on standard input so that it
is timed alone, and prints its rates as JSON.
"""

import copy
import itertools
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networks
import torch
import workloads
from torch import Tensor, nn
from torch.func import functional_call

SECONDS = 1.0
LARGEST_BATCH = 256
ALIGNMENT = 64


def times_table(weights: Tensor) -> Tensor:
    uniform = torch.rand_like(weights, dtype=torch.float32)
    factor = torch.full_like(uniform, workloads.FACTORS[0])
    edges = itertools.accumulate(workloads.PROBABILITIES)
    for edge, value in zip(edges, workloads.FACTORS[1:], strict=False):
        factor = torch.where(uniform >= edge, value, factor)
    return weights * factor


def table_into(target: Tensor, pristine: Tensor) -> None:
    target.copy_(times_table(pristine))


def noise_into(target: Tensor, pristine: Tensor) -> None:
    target.copy_(pristine * (1 + 0.05 * torch.randn_like(pristine)))


def scores(logits: Tensor, labels: Tensor) -> Tensor:
    right = (logits.argmax(1) == labels).sum()
    return torch.stack([right, nn.functional.cross_entropy(logits.float(), labels)])


def rate_of(work: Callable[[], object], trials_each: int, device: str) -> float:
    def timed(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        if device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    timed(1)
    repeats = max(2, round(SECONDS / (timed(2) / 2)))
    return repeats * trials_each / timed(repeats)


class Rival:
    def __init__(self, workload: workloads.Workload, device: str, folder: Path) -> None:
        self.workload, self.device = workload, device
        model, inputs, labels = networks.build(workload)
        networks.export(model, inputs, labels, folder)

        torch.backends.cudnn.allow_tf32 = workload.precision == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = workload.precision == "tf32"
        dtypes = {"fp16": torch.float16, "bf16": torch.bfloat16}
        dtype = dtypes.get(workload.precision, torch.float32)
        self.model = model.to(device, dtype)
        for weight in self.model.parameters():
            if weight.dim() == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        if inputs.is_floating_point():
            inputs = inputs.to(device, dtype, memory_format=torch.channels_last)
        # Equal batches, so that one compiled forward pass serves them all.
        passes = -(-len(inputs) // LARGEST_BATCH)
        self.batches = list(
            zip(inputs.to(device).chunk(passes), labels.to(device).chunk(passes), strict=True)
        )

        sizes = [-(-w.numel() // ALIGNMENT) * ALIGNMENT for w in self.model.parameters()]
        self.pristine = torch.zeros(sum(sizes), dtype=dtype, device=device)
        self.offsets = [0, *itertools.accumulate(sizes)]
        for view, weight in zip(
            self.views(self.pristine).values(), model.parameters(), strict=True
        ):
            view.copy_(weight)

        self.table_into, self.noise_into, self.forward = table_into, noise_into, self.score_batch
        if device != "cpu":
            self.table_into = torch.compile(table_into, dynamic=False)
            self.noise_into = torch.compile(noise_into, dynamic=False)
            self.forward = torch.compile(self.score_batch, dynamic=False)
        self.trial_on(self.pristine.clone())()

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        return {
            name: flat.as_strided(weight.shape, weight.stride(), offset)
            for (name, weight), offset in zip(
                self.model.named_parameters(), self.offsets, strict=False
            )
        }

    def score_batch(self, weights: dict[str, Tensor], inputs: Tensor, labels: Tensor) -> Tensor:
        return scores(functional_call(self.model, weights, (inputs,)), labels)

    def trial_on(self, flat: Tensor) -> Callable[[], object]:
        weights, clean = self.views(flat), self.views(self.pristine)

        def evaluate() -> list[Tensor]:
            return [self.forward(weights, *batch) for batch in self.batches]

        def table() -> list[Tensor]:
            self.table_into(flat, self.pristine)
            return evaluate()

        def late_layer() -> list[Tensor]:
            self.noise_into(weights[workloads.LATE_LAYER], clean[workloads.LATE_LAYER])
            return evaluate()

        def flips() -> list[Tensor]:
            # The expected number of flips each time: a graph cannot hold a count that varies.
            sparse = self.workload.fault == "sparse_flips"
            bits = torch.finfo(flat.dtype).bits
            count = round(workloads.SPARSE_RATE * bits * len(flat)) if sparse else 1
            words = flat.view(torch.int16 if bits == 16 else torch.int32)
            where = torch.randint(len(flat), (count,), device=self.device)
            before = words[where]
            words[where] = before ^ (1 << torch.randint_like(before, bits))
            result = evaluate()
            words[where] = before
            return result

        return {"table": table, "late_layer": late_layer}.get(self.workload.fault, flips)

    def graph_rate(self, streams: int) -> float:
        """One CUDA graph that forks over the streams, with a weight buffer and a trial on each."""
        trials = [self.trial_on(self.pristine.clone()) for _ in range(streams)]
        forks = [torch.Stream(self.device) for _ in trials]

        def run_all() -> None:
            main = torch.accelerator.current_stream()
            for fork, trial in zip(forks, trials, strict=True):
                fork.wait_stream(main)
                with fork:
                    trial()
            for fork in forks:
                main.wait_stream(fork)

        run_all()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run_all()
        return rate_of(graph.replay, streams, self.device)

    def plain_rate(self) -> float:
        """The loop that people write first."""
        disturbed = copy.deepcopy(self.model)

        def trial() -> None:
            for target, weight in zip(disturbed.parameters(), self.model.parameters(), strict=True):
                table_into(target, weight)
            for inputs, labels in self.batches:
                scores(disturbed(inputs), labels).tolist()

        return rate_of(trial, 1, self.device)

    @torch.no_grad()
    def rates(self) -> dict[str, float]:
        if self.device == "cpu":
            rates = {"tuned": rate_of(self.trial_on(self.pristine.clone()), 1, self.device)}
        else:
            torch.backends.cudnn.benchmark = True
            rates = {"tuned": self.graph_rate(16 if self.workload.samples <= 32 else 2)}
        if self.workload.fault == "table" and self.workload in workloads.ROWS.values():
            rates["plain"] = self.plain_rate()
        return rates


def main() -> None:
    with torch.no_grad():
        rival = Rival(workloads.find(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
    torch.cuda.empty_cache()
    print("ready", flush=True)
    input()
    # cuDNN keeps its choices per thread, so a new one picks kernels now that the GPU is quiet.
    with ThreadPoolExecutor(1) as fresh_thread:
        print(json.dumps(fresh_thread.submit(rival.rates).result()), flush=True)


if __name__ == "__main__":
    main()
