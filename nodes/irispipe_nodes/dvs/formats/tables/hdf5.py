"""HDF5: a group of columns, as DSEC has it, or one table, as MVSEC has it."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from irispipe import require_extra
from irispipe_nodes.dvs.formats.dataset_folder import imu_from_unnamed
from irispipe_nodes.dvs.formats.decoder import LARGEST_PACKET, AuxData
from irispipe_nodes.dvs.formats.tables import metadata
from irispipe_nodes.dvs.formats.tables.array_decoder import (
    EXPECTED,
    ArrayDecoder,
    ArrayTable,
    find_tables,
    is_wide,
)
from irispipe_nodes.dvs.formats.tables.layout import role_of
from irispipe_nodes.dvs.formats.tables.table_decoder import microseconds
from irispipe_nodes.picture import Picture

_MVSEC_AUX_NAMES = {"imu": "imu", "frames": "image_raw"}
_PROPHESEE_FILTER = 0x8ECF
_AUX_ROWS, _AUX_CACHE_BYTES = 1024, 2**24


def library() -> Any:
    require_extra("hdf5plugin", "hdf5", "HDF5")  # It registers Blosc, which DSEC uses.
    return require_extra("h5py", "hdf5", "HDF5")


class Hdf5Decoder(ArrayDecoder):
    format = "hdf5"
    accepted_options = (*ArrayDecoder.accepted_options, "stream")
    _cache_bytes = 0
    """Each array's chunk cache, known after the first `open`. Adjacent blocks share a chunk."""
    """The files that its virtual datasets are read from."""

    def open(self, stack: ExitStack) -> ArrayTable:
        arrays = self._arrays(stack, self._cache_bytes)
        tables = find_tables({name: (array.shape, array.dtype) for name, array in arrays.items()})
        dataframes = _dataframes(arrays)
        tables = {n: paths for n, paths in tables.items() if posixpath.dirname(n) not in dataframes}
        tables |= {group: list(blocks) for group, blocks in dataframes.items()}
        if not tables:
            raise self.refuse(f"none of its arrays {list(arrays)[:12]} holds events. {EXPECTED}")
        chosen = self.choose_stream(tables)
        columns = {name: arrays[name] for name in tables[chosen]}
        first, self._folder = arrays[tables[chosen][0]], posixpath.dirname(chosen.strip("/"))
        if first.id.get_create_plist().get_filter_by_id(_PROPHESEE_FILTER):
            raise self.refuse("it is compressed with Prophesee's ECF. Use the RAW file instead.")
        sources = (s for a in columns.values() if a.is_virtual for s in a.virtual_sources())
        self.linked_files = [self.path.parent / s.file_name for s in sources if s.file_name != "."]
        self._cache_bytes = min(2 * max(map(_row_chunk_bytes, columns.values())), LARGEST_PACKET)
        values = _metadata_of(list(columns.values()), arrays)
        self.use_metadata(values)
        paths = {name: self._aux_path(name) for name in _MVSEC_AUX_NAMES}
        self.aux_streams = {
            name for name, path in paths.items() if {path, f"{path}_ts"} <= arrays.keys()
        }
        frames = arrays[paths["frames"]] if "frames" in self.aux_streams else None
        if not metadata.sizes(values) and frames is not None and frames.ndim >= 3:
            self.size = frames.shape[2:0:-1]
            self.assume("The sensor is {}×{}, as its frames are.".format(*self.size))
        if chosen in dataframes:
            return _table_of_dataframe(arrays, chosen, dataframes[chosen])
        return self.table_of(columns, metadata.column_names(values))

    def read_aux(self, name: str) -> Iterator[AuxData | int]:
        path, digits = self._aux_path(name), self.layout.time_digits
        with self.parsing(path), ExitStack() as stack:
            arrays = self._arrays(stack, _AUX_CACHE_BYTES)
            values, times = arrays[path], arrays[f"{path}_ts"]
            if times.shape != values.shape[:1] or values.dtype.kind not in "iuf":
                raise ValueError("it doesn't have numbers for each of its times")
            parts = (slice(at, at + _AUX_ROWS) for at in range(0, len(times), _AUX_ROWS))
            if name == "imu":
                tables = ((microseconds(times[part], digits), values[part]) for part in parts)
                yield from imu_from_unnamed(self, tables)
                return
            for part in parts:
                for row, t_us in enumerate(microseconds(times[part], digits), part.start):
                    yield Picture(int(t_us), values[row])

    def _aux_path(self, name: str) -> str:
        return posixpath.join(self._folder, _MVSEC_AUX_NAMES[name])

    def _arrays(self, stack: ExitStack, cache_bytes: int) -> dict[str, Any]:
        h5py, arrays = library(), {}

        def collect(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                arrays[name] = item

        file = stack.enter_context(h5py.File(self.path, "r", rdcc_nbytes=cache_bytes))
        try:
            file.visititems(collect)
        except (KeyError, TypeError) as error:
            raise ValueError(error) from None
        return arrays


def _metadata_of(columns: list[Any], arrays: dict[str, Any]) -> metadata.Values:
    """Gather the attributes and small arrays from the columns up to the root. The nearest wins."""
    groups = [columns[0].parent]
    while groups[-1].name != "/":
        groups.append(groups[-1].parent)
    values = {}
    for holder in reversed([*columns, *groups]):
        for path, array in arrays.items():
            folder, name = posixpath.split(f"/{path}")
            if folder == holder.name and name.lower() in metadata.NAMES and array.size <= 16:
                values[name.lower()] = array[()]
        names = {name: name.lower() for name in holder.attrs if str(name).lower() in metadata.NAMES}
        if role_of(posixpath.basename(holder.name)) == "t":
            names |= {name: "time_unit" for name in ("unit", "units") if name in holder.attrs}
        values |= {key: holder.attrs[name] for name, key in names.items()}
    return values


def _dataframes(arrays: dict[str, Any]) -> dict[str, dict[str, list[str]]]:
    """Return each pandas frame (`fixed` layout) that may hold events, with its blocks' columns."""
    frames: dict[str, dict[str, list[str]]] = {}
    for path, items in arrays.items():
        if re.search(r"(^|/)block\d+_items$", path) and items.size <= 1024:
            block, names = path.removesuffix("items") + "values", metadata.texts(items[()])
            if block in arrays and arrays[block].shape[1:] == (len(names),):
                frames.setdefault(posixpath.dirname(path), {})[block] = names
    return {
        group: blocks
        for group, blocks in frames.items()
        if any(role_of(name) for names in blocks.values() for name in names)
    }


def _table_of_dataframe(
    arrays: dict[str, Any], group: str, blocks: dict[str, list[str]]
) -> ArrayTable:
    """pandas keeps a block for each type of number, and the order of the columns in `axis0`."""
    names = [name for block in blocks.values() for name in block]
    axis = arrays.get(posixpath.join(group, "axis0"))
    shown = metadata.texts(axis[:1024]) if axis is not None and axis.ndim == 1 else names
    order = sorted(range(len(names)), key=lambda at: [*shown, *names].index(names[at]))
    rows, *others = {len(arrays[block]) for block in blocks}
    if others:
        raise ValueError("its columns differ in length")

    def read(start: int, stop: int) -> list[Any]:
        columns = [column for block in blocks for column in _rows(arrays[block], start, stop).T]
        return [columns[at] for at in order]

    return ArrayTable(rows, [names[at] for at in order], read)


def _rows(block: Any, start: int, stop: int) -> Any:
    """pandas' booleans are bit fields, which h5py reads only if it need not convert them."""
    h5py = library()
    if not isinstance(kind := block.id.get_type(), h5py.h5t.TypeBitfieldID) or start == stop:
        return block[start:stop]
    rows, chosen = np.empty((stop - start, block.shape[1]), block.dtype), block.id.get_space()
    chosen.select_hyperslab((start, 0), rows.shape)
    block.id.read(h5py.h5s.create_simple(rows.shape), chosen, rows, kind)
    return rows


def _row_chunk_bytes(array: Any) -> int:
    """Return the bytes of the chunks that hold one event."""
    if not array.chunks:
        return 0
    along = int(is_wide(array.shape))
    across = array.shape[1 - along] if array.ndim > 1 else 1
    return int(array.chunks[along] * across * array.dtype.itemsize)
