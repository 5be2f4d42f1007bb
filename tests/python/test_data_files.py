"""Arrays give the same scores however they were saved."""

import numpy as np
import pytest
import torch
from harness import FIXTURES
from safetensors.numpy import load_file

NOISE = [{"kind": "gaussian", "sigma": 0.1}]


@pytest.mark.parametrize(
    ("save", "inputs_as", "labels_as"),
    [
        (np.savez, np.asarray, np.asarray),
        (np.savez_compressed, np.float64, np.int32),
        (np.savez, np.asfortranarray, lambda labels: labels[:, None].astype(np.uint8)),
        (np.savez, lambda inputs: inputs.astype(">f4"), np.float32),
    ],
)
def test_npz(space, device, save, inputs_as, labels_as):
    data = load_file(FIXTURES / "convnet.safetensors")
    save(
        path := space.fresh(".npz"),
        inputs=inputs_as(data["inputs"]),
        labels=labels_as(data["labels"]),
    )
    keys = {"device": device, "perturb": NOISE, "run": {"batch": 10}}
    assert space.run(data=path, **keys).rows() == space.run(**keys).rows()


def test_npy_with_and_without_labels(space):
    data = load_file(FIXTURES / "convnet.safetensors")
    np.save(inputs := space.fresh(".npy"), data["inputs"])
    np.save(labels := space.fresh(".npy"), data["labels"])
    rows = space.run(perturb=NOISE).rows()
    assert space.run(data=inputs, data_keys={"labels": str(labels)}, perturb=NOISE).rows() == rows
    unlabelled = [{**row, "top1": None, "top5": None, "loss": None} for row in rows]
    assert space.run(data=inputs, perturb=NOISE).rows() == unlabelled


def test_object_array_is_not_unpickled(space):
    np.save(path := space.fresh(".npy"), np.array([{}], dtype=object))
    assert "objects are pickled" in space.refusal(data=path)


def test_large_inputs_of_a_small_model_are_not_copied_whole(space):
    inputs = torch.ones(320, 1 << 18, dtype=torch.float16)  # 320 MiB as the model takes them
    model = space.model(torch.nn.Linear(1 << 18, 2), torch.ones(2, 1 << 18))
    (device,) = space.run(model, space.data(inputs=inputs)).summary["run"]["devices"]
    assert device["planned_bytes"] < 200 << 20
