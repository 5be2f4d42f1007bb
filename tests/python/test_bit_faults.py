"""Bit-level kinds against an independent reference, and their faults against their definitions."""

from collections import Counter

import networks
import numpy as np
import pytest
import torch
from harness import FIXTURES, assert_scores, bits_of, eager_scores, is_plausible
from reference import Stored, assert_same, flipped
from safetensors.torch import load_file

WEIGHTS = 300 * 400 + 400 * 25
FORMATS = [
    ("fp32", None),
    ("fp16", None),
    ("bf16", None),
    ("fp8_e4m3", None),
    ("fp8_e5m2", None),
    ("int2", "tensor"),
    ("int8", "channel"),
    ("int16", "tensor"),
    ("q1.6", None),
]


def flips(**keys):
    return [
        {"kind": "bit_flip", **{key: value for key, value in keys.items() if value is not None}}
    ]


@pytest.mark.parametrize(("name", "per"), FORMATS)
def test_flips_in_each_format(space, device, wide, name, per):
    run = space.run("wide", device=device, trials=1, perturb=flips(rate=0.01, format=name, per=per))
    weights, faults = run.weights(), run.faults()
    stored = {tensor: Stored(clean, name, per) for tensor, clean in wide.items()}
    for tensor in wide:
        assert_same(weights[tensor], flipped(stored[tensor], tensor, faults))
    by_bit = Counter(bit for _, _, bit in faults)
    assert set(by_bit) == set(range(stored["big.weight"].width))
    assert all(is_plausible(count, WEIGHTS, 0.01) for count in by_bit.values())

    model, data = networks.build(networks.Wide), load_file(FIXTURES / "wide.safetensors")
    model.load_state_dict({tensor: held.values() for tensor, held in stored.items()})
    expected = eager_scores(model(data["inputs"]), data["labels"])
    assert_scores(run.summary["fault_free"][name], expected, loss=2e-3)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_tensor_is_flipped_in_its_own_format(space, device, convnet, dtype):
    data = FIXTURES / "convnet.safetensors"
    run = space.run(f"convnet_{dtype}", data, device, perturb=flips(rate=0.02))
    weights, faults = run.weights(), run.faults()
    for name in ("stem.weight", "right.weight", "fc.weight"):
        assert_same(weights[name], flipped(Stored(convnet.state_dict()[name], dtype), name, faults))
    assert "bits has '16'" in space.refusal(
        f"convnet_{dtype}", data, perturb=flips(rate=0.1, bits=[16])
    )


@pytest.mark.parametrize("value", [0, 1])
def test_stuck_bits_are_the_flips_that_disagree(space, device, wide, value):
    keys = {"rate": 0.02, "bits": ["exponent", 3]}
    places = space.run("wide", device=device, perturb=flips(**keys)).faults()
    assert {bit for _, _, bit in places} == {3, *range(23, 31)}
    stuck = space.run("wide", device=device, perturb=[{"kind": "stuck_at", "value": value, **keys}])
    weights = stuck.weights()
    for name, clean in wide.items():
        codes = bits_of(clean).astype(np.int64)
        for tensor, index, bit in places:
            if tensor == name:
                codes[index] = codes[index] & ~(1 << bit) | value << bit
        assert (bits_of(weights[name]) == codes).all()


@pytest.mark.parametrize(
    ("key", "values"), [("rate", [1e-5, 1e-3, 0.05]), ("count", [1, 50, 4000])]
)
def test_fewer_faults_are_among_more_and_uniform_over_bits(space, device, key, values):
    run = space.run("wide", device=device, trials=1, perturb=flips(**{key: values}))
    few, some, many = (set(run.faults(point)) for point in range(3))
    assert set() < few < some < many
    if key == "count":
        assert [len(few), len(some), len(many)] == values
    in_small = sum(tensor == "small.weight" for tensor, _, _ in many)
    assert is_plausible(in_small, len(many), 400 * 25 / WEIGHTS)


def test_a_rate_of_one_flips_every_bit(space, device, wide):
    weights = space.run("wide", device=device, trials=1, perturb=flips(rate=1)).weights()
    assert (bits_of(weights["big.weight"]) == ~bits_of(wide["big.weight"])).all()


@pytest.mark.parametrize(
    "perturb",
    [
        flips(rate=0.1 / 32 / WEIGHTS),
        [{"kind": "table", "values": [2, 1], "probabilities": [0.1 / WEIGHTS, "rest"]}],
    ],
)
def test_a_rate_so_low_that_most_trials_have_no_fault(space, device, wide, perturb):
    run = space.run("wide", device=device, trials=4000, perturb=perturb)
    rows = run.rows()
    counts = Counter(row["changed"] for row in rows)
    for count, probability in enumerate(np.exp(-0.1) * np.array([1, 0.1, 0.005])):
        assert is_plausible(counts[count], len(rows), probability)
    assert all(row["masked"] == 1 for row in rows if row["changed"] == 0)
    struck = next(row for row in rows if row["changed"] == 2)
    weights = run.weights(trial=int(struck["trial"]))
    assert sum((bits_of(weights[name]) != bits_of(wide[name])).sum() for name in wide) == 2


@pytest.mark.parametrize("coding", ["binary", "gray"])
def test_cells_follow_their_matrix(space, device, wide, coding):
    matrix = [[0.9, 0.1, 0, 0], [0.02, 0.95, 0.03, 0], [0, 0.2, 0.7, 0.1], [0, 0, 0, 1]]
    cells = {
        "kind": "cells",
        "format": "int6",
        "per": "channel",
        "matrix": matrix,
        "coding": coding,
    }
    read = space.run("wide", device=device, trials=1, perturb=[cells]).weights()["big.weight"]
    stored = Stored(wide["big.weight"], "int6", "channel")
    read_codes = np.rint(read.numpy() / stored.scale).astype(np.int64).ravel()
    level = np.array([0, 1, 3, 2] if coding == "gray" else [0, 1, 2, 3])
    for shift in (0, 2, 4):
        before, after = level[stored.codes >> shift & 3], level[read_codes >> shift & 3]
        for row, probabilities in enumerate(matrix):
            for column, probability in enumerate(probabilities):
                moved = ((before == row) & (after == column)).sum()
                assert is_plausible(moved, (before == row).sum(), probability)


def test_campaign_rows_name_their_fault(space, device, convnet):
    run = space.run(device=device, trials=300, perturb=flips(count=1, campaign="sampled"))
    rows, clean = run.rows(), networks.build(networks.ConvNet).state_dict()
    assert len({(row["tensor"], row["index"], row["bit"]) for row in rows}) == 300
    data = load_file(FIXTURES / "convnet.safetensors")
    for row in rows:
        name, index = row["tensor"], int(row["index"])
        faulty = flipped(Stored(clean[name]), name, [(name, index, int(row["bit"]))])
        assert row["old"] == clean[name].flatten()[index]
        assert_same(torch.tensor(row["new"]), faulty.flatten()[index])
        convnet.load_state_dict({**clean, name: faulty})
        if (logits := convnet(data["inputs"])).isfinite().all():
            assert_scores(row, {"loss": eager_scores(logits, data["labels"])["loss"]})


def test_exhaustive_campaign_finds_the_vulnerable_parameters(space, device):
    perturb = flips(count=1, campaign="exhaustive", targets="left.weight", bits=[2, 27, 30])
    bound = {"at_least": 0.9, "relative": True}
    run = space.run(device=device, trials=None, perturb=perturb, bound=bound)
    rows, summary = run.rows(), run.summary
    assert len({(row["index"], row["bit"]) for row in rows}) == len(rows) == 3 * 128
    broken = {row["index"] for row in rows if row["top1"] < 0.9 * summary["clean"]["top1"]}
    assert 0 < len(broken) < 128
    (found,) = summary["vulnerable_parameters"]
    assert [found["share"]] * 2 == found["interval"] == [len(broken) / 128] * 2
    by_parameter = run.rows("--group-by", "tensor,index")
    assert {group["index"] for group in by_parameter if group["yield"] < 1} == broken
    worst, *_, best = run.rows("--group-by", "bit")
    assert (worst["bit"], best["bit"], best["trials"]) == (30, 2, 128)


def test_scan_ranks_tensors_and_bits(space, device):
    perturb = flips(count=1, campaign="sampled", each=["tensor", "bit"], bits=[0, 22, 30])
    run = space.run(device=device, trials=20, perturb=perturb, bound={"at_least": 0.5})
    assert len(run.summary["points"]) == 15
    assert run.summary["ranking"]["bit"][0]["value"] == 30
    assert len(run.summary["ranking"]["tensor"]) == len(run.summary["vulnerable_parameters"]) == 5
    row = run.rows()[-1]
    assert run.faults(14, 19) == [(row["tensor"], row["index"], row["bit"])]


def test_replayed_faults_run_again_as_a_list(space, device):
    drawn = space.run(device=device, trials=4, perturb=flips(rate=1e-3, bits="mantissa"))
    drawn.faults(trial=3)
    listed = space.run(
        device=device, trials=None, perturb=flips(faults=str(drawn.folder.with_suffix(".csv")))
    )
    assert [row["changed"] > 0 for row in listed.rows()] == [False, False, False, True]
    torch.testing.assert_close(listed.weights(trial=3), drawn.weights(trial=3), rtol=0, atol=0)
    assert listed.rows()[3]["loss"] == drawn.rows()[3]["loss"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufefftrial,tensor,index,bit\r\n\r\n1,stem.weight,5,30\r\n,,,\r\n",
        'Bit; Index; Tensor; Trial; note\n30.0; 5; "stem.weight"; 1;\n',
        "trial\ttensor\tindex\tbit\n1\tstem.weight\t5\t30",
    ],
)
def test_fault_lists_as_people_save_them(space, text):
    (path := space.fresh(".csv")).write_bytes(text.encode())
    row = space.run(trials=None, perturb=flips(faults=str(path))).rows()[1]
    assert (row["tensor"], row["index"], row["bit"]) == ("stem.weight", 5, 30)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0,stem.wieght,0,0", "Did you mean 'stem.weight'?"),
        ("0,stem.weight,432,0", "row 2: index must be a whole number from 0 to 431"),
        ("0,stem.weight,0,32", "bit must be a whole number from 0 to 31"),
        ('0,"stem.weight,0,0', "quotation mark is unmatched"),
    ],
)
def test_bad_fault_lists(space, line, words):
    (path := space.fresh(".csv")).write_text(f"trial,tensor,index,bit\n{line}\n")
    assert words in space.refusal(perturb=flips(faults=str(path)))
