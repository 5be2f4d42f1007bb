"""Bad input exits 2, names its cause and writes nothing."""

import shutil
import zipfile

import networks
import pytest
import torch
from harness import FIXTURES, jostle
from torch import nn

DATA = FIXTURES / "convnet.safetensors"


def edited_model(space, old, new):
    path = space.fresh(".pt2")
    with zipfile.ZipFile(FIXTURES / "convnet.pt2") as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new))
    return path


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"major": 8', b'"major": 9', "schema 9, which is newer"),
        (b"aten.relu_.default", b"mine.relu.default", "unknown operator torch.ops.mine.relu"),
        (b"aten.relu_.default", b"aten.relish.default", "unknown operator torch.ops.aten.relish"),
        (b'"use_pickle": false', b'"use_pickle": true', "is pickled"),
        (
            b'[{"as_int": 10}, {"as_int": 384}]',
            b'[{"as_int": 9999999999}, {"as_int": 384}]',
            "claims more",
        ),
        (b'"input_specs"', b'"inputs"', "the archive is damaged"),
    ],
)
def test_edited_archive(space, old, new, words):
    assert words in space.refusal(edited_model(space, old, new), DATA)


def test_flipped_byte_in_the_weights(space):
    path = shutil.copy(FIXTURES / "convnet.pt2", space.fresh(".pt2"))
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    assert "fails its checksum" in space.refusal(path, DATA)


def test_other_model_formats(space, convnet):
    torch.save(convnet.state_dict(), pickled := space.fresh(".pt"))
    assert "pickled model" in space.refusal(pickled, DATA)
    # Newer torch cannot write TorchScript, whose archives are pickled ones with code and constants.
    shutil.copy(pickled, scripted := space.fresh(".pt"))
    with zipfile.ZipFile(scripted, "a") as archive:
        for member in ("code/__torch__.py", "constants.pkl"):
            archive.writestr(f"{pickled.stem}/{member}", b"")
    assert "TorchScript" in space.refusal(scripted, DATA)
    assert "No such file" in space.refusal(space.fresh(".pt2"), DATA)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (nn.Dropout(), "active dropout"),
        (nn.BatchNorm2d(3), "statistics of each batch"),
        (nn.BatchNorm2d(3, track_running_stats=False).eval(), "statistics of each batch"),
    ],
)
def test_model_left_training(space, layer, words):
    model = space.model(nn.Sequential(layer, nn.Flatten()), networks.images())
    message = space.refusal(model, DATA)
    assert words in message
    assert "model.eval()" in message


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"inputs": torch.zeros(4, 16, 16, 3)}, "[4, 16, 16, 3] float32, which does not fit"),
        ({"inputs": torch.zeros(4, 3, 16, 16).byte()}, "Convert it to floats"),
        ({"inputs": torch.zeros(0, 3, 16, 16)}, "It is empty"),
        ({"pictures": networks.images(4)}, "no tensor for the model's input"),
        ({"inputs": networks.images(2), "label": torch.arange(2)}, "Did you mean 'labels'?"),
        ({"inputs": networks.images(2), "labels": torch.arange(3)}, "there are 2 samples"),
        ({"inputs": networks.images(2), "labels": torch.tensor([0, 10])}, "holds 10 at sample 1"),
        ({"inputs": networks.images(2), "labels": torch.tensor([-1, 0])}, "holds -1 at sample 0"),
        ({"inputs": networks.images(2), "labels": torch.eye(10)[:2]}, "not one-hot"),
    ],
)
def test_data_that_does_not_fit(space, tensors, words):
    assert words in space.refusal(data=space.data(**tensors))


def test_truncated_data(space):
    (path := space.fresh()).write_bytes(DATA.read_bytes()[:-100])
    assert "truncated" in space.refusal(data=path)


def test_token_out_of_range(space, device):
    tokens = networks.tokens()
    tokens["input_ids"][3, 2] = 50
    assert "holds 50 at sample 3" in space.refusal("language", space.data(**tokens), device)


def test_token_labels_need_a_task(space):
    tokens = networks.tokens()
    data = space.data(**tokens, labels=tokens["input_ids"].clone())
    assert "next_token" in space.refusal("language", data)


def test_absent_device_and_impossible_batch(space):
    assert "'cuda:99', which is not there" in space.refusal(device="cuda:99")
    assert "exported for batches of 8" in space.refusal("convnet_fixed", DATA, run={"batch": 4})


def test_toml_syntax_names_the_line(space):
    (path := space.fresh(".toml")).write_text("seed = 1\n[model\n")
    assert "line 2" in jostle("run", path, "--out", space.fresh(), status=2).stderr


def test_replay_needs_the_same_model_and_a_known_trial(space):
    run, target = space.run(), space.fresh()
    replay = ["replay", run.folder, "--point", 0, "--weights", target]
    assert "trials 0 to 2" in jostle(*replay, "--trial", 3, status=2).stderr
    other = ["--trial", 0, "--model", FIXTURES / "ones.pt2"]
    assert "is not the model" in jostle(*replay, *other, status=2).stderr
    assert not target.exists()
