"""Choosing a file's decoder, by its content wherever the format has a mark."""

from pathlib import Path

from irispipe import InputError
from irispipe_nodes.dvs.formats import dataset_folder
from irispipe_nodes.dvs.formats.aedat import aedat4
from irispipe_nodes.dvs.formats.aedat.aedat2 import Aedat2Decoder
from irispipe_nodes.dvs.formats.aedat.aedat3 import Aedat3Decoder
from irispipe_nodes.dvs.formats.decoder import Decoder, Hints
from irispipe_nodes.dvs.formats.event_stream import EventStreamDecoder
from irispipe_nodes.dvs.formats.nmnist import NmnistDecoder
from irispipe_nodes.dvs.formats.prophesee.files import prophesee_kind
from irispipe_nodes.dvs.formats.ros import ros1
from irispipe_nodes.dvs.formats.ros.bags import RosDecoder
from irispipe_nodes.dvs.formats.tables.hdf5 import Hdf5Decoder
from irispipe_nodes.dvs.formats.tables.npy import NpyDecoder, NpzDecoder
from irispipe_nodes.dvs.formats.tables.text import TextDecoder

_MARKS: dict[bytes, type[Decoder]] = {
    b"#!AER-DAT2.0": Aedat2Decoder,
    b"#!AER-DAT3.1": Aedat3Decoder,
    aedat4.MAGIC: aedat4.Aedat4Decoder,
    b"Event Stream\x02": EventStreamDecoder,
    b"\x93NUMPY": NpyDecoder,
    b"PK\x03\x04": NpzDecoder,
    b"\x89HDF\r\n\x1a\n": Hdf5Decoder,
    ros1.MAGIC: RosDecoder,
    b"\x89MCAP0\r\n": RosDecoder,
    b"SQLite format 3\0": RosDecoder,
}


def open_decoder(path: Path, hints: Hints) -> Decoder:
    try:
        if (path / dataset_folder.EVENTS).is_file():
            path /= dataset_folder.EVENTS
        decoder = _kind(path)(path, hints)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    for option in ("columns", "time_unit", "stream"):
        if getattr(hints, option) is not None and option not in decoder.takes:
            raise decoder.refuse(f"`{option}` doesn't apply to {decoder.format} files. Remove it.")
    return decoder


def _kind(path: Path) -> type[Decoder]:
    if (path / "metadata.yaml").is_file():
        return RosDecoder
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path} is not a plain file, a ROS 2 bag or a folder with {dataset_folder.EVENTS}. "
            "Name a recording."
        )
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty.")
    if kind := next((kind for mark, kind in _MARKS.items() if start.startswith(mark)), None):
        return kind
    if start.startswith(b"#!AER-DAT") and b"\n" in start:
        raise InputError(
            f"{path} is AEDAT {start[9:12].decode(errors='replace')}, and versions 2.0, 3.1 and "
            "4.0 are read. Convert it in DV or jAER."
        )
    if path.suffix.lower() == ".bin":
        return NmnistDecoder
    return (start.startswith(b"%") and prophesee_kind(path)) or TextDecoder
