"""Image files give the tensors that torchvision does."""

import numpy as np
import pytest
import torch
from harness import jostle
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torchvision import datasets
from torchvision.transforms import v2 as transforms

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
SETTINGS = {"resize": 20, "crop": 16, "mean": MEAN, "std": STD}
FILES = {
    "cat/plain.jpg": ("RGB", "JPEG"),
    "cat/grey.JPG": ("L", "JPEG"),
    "cat/inks.jpeg": ("CMYK", "JPEG"),
    "cat/really a png.JPEG": ("RGB", "PNG"),
    "dog/alpha.png": ("RGBA", "PNG"),
    "dog/grey-alpha.PNG": ("LA", "PNG"),
    "dog/one-bit.png": ("1", "PNG"),
    "dog/palette.png": ("P", "PNG"),
}


@pytest.fixture
def folder(space):
    root, random = space.fresh(), np.random.default_rng(0)
    for name, (mode, kind) in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        noise = Image.fromarray(random.integers(256, size=(8, 8, 4), dtype=np.uint8))
        image = noise.resize(tuple(random.integers(17, 60, 2)))
        (image if "A" in mode else image.convert("RGB")).convert(mode).save(root / name, kind)
    return root


def two_classes(space, channels=3):
    torch.manual_seed(0)
    return space.model(
        nn.Sequential(nn.Flatten(), nn.Linear(channels * 256, 2)), torch.zeros(2, channels, 16, 16)
    )


@pytest.mark.parametrize(
    ("keys", "steps"),
    [
        (SETTINGS, [transforms.Resize(20), transforms.CenterCrop(16)]),
        (
            {**SETTINGS, "resize": [13, 23], "interpolation": "bicubic"},
            [transforms.Resize((13, 23), Image.BICUBIC), transforms.CenterCrop(16)],
        ),
        ({"crop": 16, "mean": 0.5, "std": 2}, [transforms.CenterCrop(16)]),
    ],
)
def test_pixels_match_torchvision(space, folder, keys, steps):
    scale = [
        transforms.ToDtype(torch.float32, True),
        transforms.Normalize(np.ravel(keys["mean"]).tolist(), np.ravel(keys["std"]).tolist()),
    ]
    grey = [] if "resize" in keys else [transforms.Grayscale()]
    transform = transforms.Compose([*grey, transforms.PILToTensor(), *steps, *scale])
    expected = torch.stack([image for image, _ in datasets.ImageFolder(folder, transform)])
    model = space.model(nn.Flatten(), expected)
    (classes := space.fresh(".csv")).write_text("class,label\ncat,0\ndog,1\n")
    run = space.run(model, folder, trials=1, data_keys={**keys, "classes": str(classes)})
    jostle("replay", run.folder, "--trial", 0, "--outputs", path := space.fresh())
    torch.testing.assert_close(load_file(path)["outputs"].view_as(expected), expected)


def test_strays_are_ignored_and_a_table_gives_the_same(space, folder):
    model = two_classes(space)
    rows = space.run(model, folder, data_keys=SETTINGS).rows()
    for stray in (
        ".DS_Store",
        "cat/._plain.jpg",
        "dog/Thumbs.db",
        ".ipynb_checkpoints/a.png",
        "__MACOSX/cat/b.jpg",
    ):
        (folder / stray).parent.mkdir(parents=True, exist_ok=True)
        (folder / stray).write_text("no image")
    assert space.run(model, folder, data_keys=SETTINGS).rows() == rows
    for label_of in (lambda name: name[:3], lambda name: float(name.startswith("dog"))):
        lines = [
            "\ufeffFile;Label",
            "",
            *(f"{name};{label_of(name)}" for name in sorted(FILES)),
            ";",
        ]
        (table := folder / "labels.csv").write_text("\r\n".join(lines))
        assert space.run(model, table, data_keys=SETTINGS).rows() == rows


def test_an_accent_matches_however_it_is_spelled(space, folder):
    model, apart, joined = two_classes(space), "cafe\u0301", "caf\u00e9"
    rows = space.run(model, folder, data_keys=SETTINGS).rows()
    lines = [
        f"{name},{'dog' if name.startswith('dog') else (apart, joined)[number % 2]}"
        for number, name in enumerate(sorted(FILES))
    ]
    (table := folder / "labels.csv").write_text("\n".join(["file,label", *lines]))
    assert space.run(model, table, data_keys=SETTINGS).rows() == rows
    (folder / "cat").rename(folder / apart)
    (classes := space.fresh(".csv")).write_text(f"class,label\n{joined},0\ndog,1\n")
    assert space.run(model, folder, data_keys={**SETTINGS, "classes": str(classes)}).rows() == rows


def test_what_is_refused(space, folder):
    message = space.refusal(data=folder, data_keys=SETTINGS)
    assert "has 2 classes but the model has 10" in message
    assert "They are 'cat', 'dog'." in message
    model = two_classes(space)
    assert "how they were scaled" in space.refusal(model, folder)
    assert "Give data.crop" in space.refusal(model, folder, data_keys={"mean": 0, "std": 1})
    for name in ("cat/plain.jpg", "dog/alpha.png"):
        whole = (folder / name).read_bytes()
        (folder / name).write_bytes(whole[:-60])
        assert f"{name}: this image cannot be read" in space.refusal(
            model, folder, data_keys=SETTINGS
        )
        (folder / name).write_bytes(whole)
    (folder / "cat").rename(folder / "10")
    (folder / "dog").rename(folder / "2")
    assert "'10' would be number 0" in space.refusal(model, folder, data_keys=SETTINGS)


def test_images_travel_to_a_service(space, serve, folder):
    service, study = serve(), space.study(two_classes(space), folder, data_keys=SETTINGS)
    done = jostle("submit", study, "--url", service.url, "--root", service.root)
    assert done.stdout == space.run_file(study).table
