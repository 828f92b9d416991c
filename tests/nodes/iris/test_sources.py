from pathlib import Path

import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.iris.sources import SHAPES, load_dataset

RGB = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), np.uint8)
GRAY = RGB[..., 0]
LABELS = np.array([2, 0, 1, 1, 2, 0])


def load(**arrays):
    np.savez("data.npz", **{"images": GRAY, "labels": LABELS} | arrays)
    return load_dataset("data.npz")


@pytest.mark.parametrize(
    "save",
    [
        lambda images: images,
        lambda images: images.astype(int),
        lambda images: images.astype(">u2"),
        lambda images: images.astype(np.float32),
        lambda images: images / 255,
        lambda images: images.astype(np.float32) * np.float32(1 / 255),
        lambda images: (images / 255).astype(np.float16),
        np.asfortranarray,
    ],
)
def test_every_type_and_layout_gives_the_same_levels(save):
    for images in (GRAY, GRAY[..., None], GRAY[:, None]):
        data = load(images=save(images))
        assert np.array_equal(data.images, GRAY)
        assert (data.white, data.size) == (255, (7, 5))
    for images in (RGB, RGB.transpose(0, 3, 1, 2), np.concatenate([RGB, RGB[..., :1]], axis=3)):
        data = load(images=save(images))
        assert np.array_equal(data.images, RGB.sum(axis=3))
        assert data.white == 765


@pytest.mark.parametrize("scale", [1e-9, 1, 300, 1e12])
def test_continuous_light_keeps_its_order(scale):
    images = np.random.default_rng(1).random((6, 5, 7)) * scale
    assert np.array_equal(load(images=images).images.argsort(None), images.argsort(None))


def test_binary_and_deep_images():
    assert np.array_equal(load(images=GRAY > 99).images, (GRAY > 99) * 255)
    deep = load(images=RGB.astype(np.uint16) * 257)
    assert np.array_equal(deep.images, RGB.sum(axis=3) * 257)
    assert deep.white == 3 * 65_535


@pytest.mark.parametrize(
    "labels",
    [
        LABELS[:, None],
        LABELS.astype(float),
        np.eye(3)[LABELS],
        LABELS.astype(str),
        LABELS.astype("S"),
    ],
)
def test_labels_as_people_save_them(labels):
    data = load(labels=labels)
    assert np.array_equal(data.labels, LABELS)
    assert data.classes == [(0, ["0"]), (1, ["1"]), (2, ["2"])]


def test_selection_keeps_numbers_and_counts_afterwards():
    data = load(labels=np.array(["ant", "bee", "cat"])[LABELS]).select(["cat", "bee"], count=3)
    assert data.labels.tolist() == [2, 1, 1]
    assert np.array_equal(data.images, GRAY[[0, 2, 3]])
    with pytest.raises(InputError, match=r"no class 'dog'.*bee, cat"):
        data.select(["dog"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": GRAY - 128.0}, "never negative"),
        ({"images": np.where(np.arange(210).reshape(6, 5, 7) == 44, np.nan, 1)}, "1 .* x=2, y=1"),
        ({"images": GRAY.reshape(6, -1)}, "count × height × width"),
        ({"images": np.ones((6, 3, 8, 3))}, "can't tell"),
        ({"images": GRAY[:0]}, "no images"),
        ({"images": np.array([GRAY[0], GRAY[0, 1:]], object)}, "Python objects"),
        ({"labels": LABELS[1:]}, "6 images, but labels"),
        ({"labels": np.ones((6, 3))}, "one-hot"),
        ({"labels": LABELS / 2}, "label 2 is 0.5"),
        ({"labels": LABELS * np.nan}, "label 0 is nan"),
    ],
)
def test_bad_arrays_are_refused(arrays, message):
    with pytest.raises(InputError, match=f"data.npz: .*{message}"):
        load(**arrays)


def test_bad_files_are_refused():
    np.savez("keys.npz", x=GRAY, y=LABELS)
    Path("cut.npz").write_bytes(Path("keys.npz").read_bytes()[:-30])
    Path("cut.bin").write_bytes(bytes(5000))
    Path("other.bin").write_bytes(b"\x20" * 3073)
    for name, message in {
        "keys.npz": "no array 'images'; it holds x, y",
        "cut.npz": "damaged",
        "cut.bin": "3073-byte records",
        "other.bin": "label 32",
        "absent.npz": "absent.npz: No such file",
        ".": "no test_batch.bin",
    }.items():
        with pytest.raises(InputError, match=message):
            load_dataset(name)


def test_cifar_folder_and_batch():
    planes = np.random.default_rng(0).integers(0, 256, (3, 3, 32, 32), np.uint8)
    names = ["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"]
    for name, label, image in zip(names, (7, 8, 3), planes, strict=True):
        Path(name).write_bytes(bytes([label]) + image.tobytes())
    train = load_dataset(".", "train")
    assert np.array_equal(train.images, planes[:2].sum(axis=1))
    assert train.classes == [(7, ["horse", "7"]), (8, ["ship", "8"])]
    assert load_dataset(".", "test").labels.tolist() == [3]
    assert load_dataset(names[1], "test").labels.tolist() == [8]


def test_the_shapes_splits_share_no_image():
    train, test = (load_dataset(SHAPES, split) for split in ("train", "test"))
    assert len({image.tobytes() for image in (*train.images, *test.images)}) == 5000
    assert np.bincount(test.labels).tolist() == [250] * 4
