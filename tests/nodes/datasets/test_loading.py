import gzip
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from irispipe import InputError
from irispipe_nodes.datasets.loading import SHAPES, load_dataset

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
        ".": "holds no data set",
        "cifar.tar.gz": "unpack the archive",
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


PLANES = np.random.default_rng(0).integers(0, 256, (6, 3072), np.uint8)


def python_2_batch():
    """Write the opcodes with which Python 2 pickled the published batches."""

    def text(value):
        return b"T" + struct.pack("<I", len(value)) + value

    dtype = (
        b"cnumpy\ndtype\n" + text(b"u1") + b"K\0K\1\x87R(K\3" + text(b"|") + b"NNNJ\xff\xff\xff\xff"
    )
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b") + b"\x87R"
    )
    array += b"(K\1K\6M\0\x0c\x86" + dtype + b"J\xff\xff\xff\xffK\0tb\x89" + text(PLANES.tobytes())
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in LABELS) + b"e"
    return b"\x80\2}(" + text(b"data") + array + b"tb" + text(b"labels") + labels + b"u."


@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
def test_cifar_s_python_version(protocol):
    batch = {b"data": np.asfortranarray(PLANES), b"labels": LABELS, b"batch_label": b"one"}
    Path("cifar-10-batches-py").mkdir()
    written = pickle.dumps(batch, protocol) if protocol else python_2_batch()
    Path("cifar-10-batches-py/test_batch").write_bytes(written)
    data = load_dataset(".")
    assert np.array_equal(data.images, PLANES.reshape(6, 3, 32, 32).sum(axis=1))
    assert np.array_equal(data.labels, LABELS)


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (pickle.dumps({"data": MakesFolder()}), "only arrays are admitted"),
        (pickle.dumps({"data": np.array([None]), "labels": [0]}), "array of object"),
        (pickle.dumps({"data": PLANES, "fine_labels": [0]}), "has no 'labels'"),
        (python_2_batch()[:-99], "not a CIFAR-10 batch"),
    ],
    ids=range(4),
)
def test_a_pickle_may_hold_only_arrays(written, message):
    Path("test_batch").write_bytes(written)
    with pytest.raises(InputError, match=message):
        load_dataset("test_batch")
    assert not Path("ran").exists()


def test_idx_files_packed_or_not():
    images = struct.pack(">4I", 0x803, *GRAY.shape) + GRAY.tobytes()
    Path("t10k-images.idx3-ubyte").write_bytes(images)
    with pytest.raises(InputError, match="put t10k-labels-idx1-ubyte"):
        load_dataset(".")
    labels = struct.pack(">2I", 0x801, 6) + LABELS.astype("u1").tobytes()
    Path("t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    for source in (".", "t10k-images.idx3-ubyte", "t10k-labels-idx1-ubyte.gz"):
        data = load_dataset(source)
        assert np.array_equal(data.images, GRAY)
        assert np.array_equal(data.labels, LABELS)
    with pytest.raises(InputError, match=r"train images.*t10k-images"):
        load_dataset(".", "train")
    Path("t10k-images.idx3-ubyte").write_bytes(images[:-1])
    with pytest.raises(InputError, match="209 of 210 values"):
        load_dataset(".")


def test_real_mnist(data):
    digits = load_dataset(data / "mnist")
    assert (digits.images.shape, digits.labels[:4].tolist()) == ((10_000, 28, 28), [7, 2, 1, 0])


def save_images(files):
    for name, pixels in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)


def test_a_folder_per_class_with_its_clutter():
    save_images({"set/Train/cat/a.png": RGB[0], "set/Train/cat/b.BMP": RGB[1]})
    save_images({"set/Train/ant/day 1/a.png": GRAY[2], "set/val/ant/a.png": GRAY[3]})
    for clutter in ("cat/._a.png", "cat/Thumbs.db", ".ipynb_checkpoints/a", "notes.txt"):
        Path("set/Train", clutter).parent.mkdir(exist_ok=True)
        Path("set/Train", clutter).write_text("clutter")
    data = load_dataset("set", "train")
    assert np.array_equal(data.images, [3 * GRAY[2].astype(int), *RGB[:2].sum(axis=3)])
    assert (data.labels.tolist(), data.classes) == ([0, 1, 1], [(0, ["ant"]), (1, ["cat"])])
    assert np.array_equal(load_dataset("set", "test").images, GRAY[3:4])


def test_a_class_may_be_called_train():
    save_images({"bus/1.png": GRAY[0], "train/1.png": GRAY[1]})
    for split in ("train", "test"):
        assert load_dataset(".", split).classes == [(0, ["bus"]), (1, ["train"])]


def test_bad_folders_are_refused():
    save_images({"a/1.png": GRAY[0]})
    Path("b").mkdir()
    with pytest.raises(InputError, match="class 'b' is empty"):
        load_dataset(".")
    for pixels, message in (
        (GRAY[0, 1:], r"2.png is 7×4 .*1.png is 7×5"),
        (GRAY[0].astype(np.uint16), "at 16 bits"),
    ):
        save_images({"b/2.png": pixels})
        with pytest.raises(InputError, match=message):
            load_dataset(".")
    Path("b/2.png").write_bytes(Path("a/1.png").read_bytes()[:50])
    with pytest.raises(InputError, match=r"can't read .*2.png"):
        load_dataset(".")
    Path("b/2.png").rename("b/2.HEIC")
    with pytest.raises(InputError, match=r"can't read .*2.HEIC"):
        load_dataset(".")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_image_files_are_cropped_about_the_centre_and_scaled(dtype):
    wide = np.full((8, 40), 200, dtype)
    wide[:, :8] = wide[:, -8:] = 0
    for name, pixels in (("wide", wide), ("small", np.full((3, 2), 200, dtype))):
        Path("photos", name).mkdir(parents=True)
        Image.fromarray(pixels).save(f"photos/{name}/0.png")
    with pytest.raises(InputError, match="--size"):
        load_dataset("photos")
    assert np.array_equal(load_dataset("photos", size=(4, 2)).images, np.full((2, 2, 4), 200))
    with pytest.raises(InputError, match="only a folder of image files"):
        load_dataset("builtin:shapes", size=(4, 2))


def test_the_import_that_release_0_1_0_documents():
    from irispipe_nodes.iris.sources import load_dataset as documented

    assert documented is load_dataset
