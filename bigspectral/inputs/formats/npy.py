"""NumPy's .npy and .npz files, with SciPy's sparse matrices in the latter."""

import zipfile
from typing import IO

import numpy as np

from bigspectral.inputs.binary import MAX_DEFLATE_RATIO, FileBytes, RawArray, Unpacked, check_length
from bigspectral.inputs.dense import ArrayRows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection, choose_key
from bigspectral.inputs.sparse import stored_sparse

_SPARSE_MEMBERS = {"format", "shape", "data", "indices", "indptr", "row", "col", "_is_array"}


def _header(file: IO[bytes], name: str, size: int) -> tuple[tuple[int, ...], np.dtype, bool]:
    formats = np.lib.format
    old = formats.read_magic(file) == (1, 0)
    read = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled Python objects, which are never loaded.")
    check_length(name, shape, dtype, size - file.tell())
    return shape, dtype, fortran


def npy_array(location: Location) -> RawArray:
    with location.open() as file:
        header = _header(file, location.name, location.size())
        return RawArray(FileBytes(location), file.tell(), *header)


def open_npy(location: Location, selection: Selection) -> Rows:
    selection.allow(location.name, "feature_axis")
    array = npy_array(location)
    return ArrayRows(array, selection.feature_axis, name=location.name, guard=location.reading)


class Archive:
    """The arrays of an .npz file."""

    def __init__(self, location: Location) -> None:
        self.location = location
        with location.open() as file, zipfile.ZipFile(file) as archive:
            members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
        self.members = {member.filename.removesuffix(".npy"): member for member in members}
        self.arrays: dict[str, RawArray] = {}

    def __getitem__(self, key: str) -> RawArray:
        if key not in self.arrays:
            self.arrays[key] = self._open(self.members[key])
        return self.arrays[key]

    def _open(self, member: zipfile.ZipInfo) -> RawArray:
        location = self.location

        # Through zipfile even when not compressed, as that checks the member's CRC.
        def stream() -> IO[bytes]:
            source = location.path if location.is_local else location.open()
            with zipfile.ZipFile(source) as archive:
                return archive.open(member)

        size = min(member.file_size, location.size() * MAX_DEFLATE_RATIO)
        with stream() as file:
            header = _header(file, location.name, size)
            return RawArray(Unpacked(stream, member.file_size), file.tell(), *header)

    def text(self, key: str) -> str:
        array = self[key]
        value = np.empty(1, array.dtype)
        array.data.fill([(array.offset, value)])
        return value.astype(str)[0]


def open_npz(location: Location, selection: Selection) -> Rows:
    archive = Archive(location)
    keys = list(archive.members)
    if {"format", "shape", "data"} <= set(keys) and selection.key in (None, *_SPARSE_MEMBERS):
        selection.allow(f"the sparse matrix in {location.name}")
        layout, shape = archive.text("format"), archive["shape"][:3].tolist()
        if layout not in ("csr", "csc", "coo") or len(shape) != 2:
            raise InputError(
                f"{location.name} holds a {len(shape)}-D sparse array in {layout} form. "
                "Save a 2-D one, after .tocsr()."
            )
        return stored_sparse(layout, archive, shape, location.reading)
    selection.allow(location.name, "key", "feature_axis")
    if selection.key is None:
        keys = [key for key in keys if len(archive[key].shape) > 1] or keys
    array = archive[choose_key(selection.key, keys, location.name)]
    return ArrayRows(array, selection.feature_axis, name=location.name, guard=location.reading)
