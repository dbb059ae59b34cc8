"""The arrays at a store's root: copies of the result in input order, for Zarr and xarray."""

from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import FsspecStore, LocalStore

from bigspectral.blocks import Engine, Values
from bigspectral.blocks.per_row import PerRow, RowValues
from bigspectral.blocks.stored import expecting, read_chunk
from bigspectral.pipeline.ids import Ids
from bigspectral.pipeline.result import Result
from bigspectral.pipeline.views import embedding_chunks
from bigspectral.store.folder import Folder
from bigspectral.store.members import Contents, RowArray
from bigspectral.store.schema import RESULT

_PER_ROW = [member for member in RESULT.flattened() if isinstance(member, RowArray)]
# Chunks of a few MB suit both disks and object stores.
_CHUNK_ROWS = 1 << 20
_ID_CHUNK_BYTES = 8_000_000


def write_root_arrays(engine: Engine, folder: Folder, result: Result) -> None:
    for name in (*(member.name for member in _PER_ROW), "eigenvalues", "embedding", "ids"):
        folder.remove(name)
    arrays = _copied_arrays(result)
    if _n_components(result):
        arrays["embedding"] = embedding_chunks(engine, result)
    for name, values in arrays.items():
        sizes = {"component" if name == "eigenvalues" else "row": len(values)}
        if not isinstance(values, PerRow):
            _create(folder, name, values.dtype, sizes, _CHUNK_ROWS)[:] = values
            continue
        sizes |= {"component": _n_components(result)} if name == "embedding" else {}
        dtype = engine.collect(_dtype, values.blocks[:1])[0]
        array = _create(folder, name, dtype, sizes, int(values.bounds[1]))
        engine.collect(_write_chunk, values.blocks, values.bounds[:-1].tolist(), array=array)
    if result.ids is not None:
        _write_ids(folder, result.ids)


def root_array_names(result: Result) -> list[str]:
    large = ["embedding"] * bool(_n_components(result)) + ["ids"] * bool(result.ids)
    return [*_copied_arrays(result), *large]


def verify_root_arrays(folder: Folder, result: Result, large_too: bool) -> None:
    """Raise if a chunk is damaged, or is missing, which Zarr would read as the fill value."""
    arrays = _copied_arrays(result)
    for name in root_array_names(result) if large_too else arrays:
        is_read = large_too or not isinstance(arrays[name], PerRow)
        with expecting(folder.join(name, "zarr.json")):
            array = zarr.open_array(zarr_store(folder, name), mode="r", zarr_format=3)
        for place in np.ndindex(array.cdata_shape):
            with expecting(path := folder.join(name, "c", *map(str, place))):
                # Arrays that load on first use are only looked for, so that opening stays quick.
                read_chunk(folder.files, path) if is_read else folder.files.info(path)


def _n_components(result: Result) -> int:
    return len(result.report.eigenvalues)


def _copied_arrays(result: Result) -> dict[str, RowValues]:
    RESULT.put(result, contents := Contents())
    arrays = {member.name: x for member in _PER_ROW if (x := member.get(contents)) is not None}
    return arrays | ({"eigenvalues": result.spectrum.values} if _n_components(result) else {})


def zarr_store(folder: Folder, name: str) -> Any:
    if folder.is_local:
        return LocalStore(folder.join(name))
    return FsspecStore.from_mapper(folder.files.get_mapper(folder.join(name)))


def _create(folder: Folder, name: str, dtype: Any, sizes: dict[str, int], rows: int) -> zarr.Array:
    shape = tuple(sizes.values())
    return zarr.create_array(
        zarr_store(folder, name),
        shape=shape,
        chunks=(min(rows, shape[0]), *shape[1:]),
        dtype=dtype,
        dimension_names=list(sizes),
        fill_value={"i": -1, "f": np.nan}.get(dtype.kind),
        # Eigenvectors do not compress.
        compressors=[Crc32cCodec()] if name == "embedding" else [ZstdCodec(), Crc32cCodec()],
        config={"write_empty_chunks": True},
    )


def _dtype(chunk: Values) -> np.dtype:
    return chunk.x.dtype


def _write_chunk(chunk: Values, start: int, array: zarr.Array) -> None:
    array[start : start + len(chunk.x)] = chunk.x


def _write_ids(folder: Folder, ids: Ids) -> None:
    n, size = int(ids.bounds[-1]), max(1, _ID_CHUNK_BYTES // ids.row_bytes)
    dtype = ids.take(np.arange(1)).dtype if ids.are_integers else np.dtypes.StringDType()
    array = _create(folder, "ids", dtype, {"row": n}, size)
    for start in range(0, n, size):
        array[start : start + size] = ids.take(np.arange(start, min(start + size, n)))
