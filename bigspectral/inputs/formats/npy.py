"""NumPy's .npy and .npz files, with SciPy's sparse matrices in the latter."""

import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import IO

import numpy as np

from bigspectral.inputs.binary import MAX_DEFLATE_RATIO, RawArray
from bigspectral.inputs.dense import array_rows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.selection import Opened, Selection, choose_key
from bigspectral.inputs.sparse import stored_sparse


def npy_array(stream: Callable[[], IO[bytes]], name: str, size: int) -> RawArray:
    """NumPy reads the header. It would map the values, which needs a local file, or load them."""
    formats = np.lib.format
    with stream() as file:
        old = formats.read_magic(file) == (1, 0)
        read = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
        array = RawArray(stream, file.tell(), shape, dtype, "F" if is_fortran else "C")
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled Python objects, which are never loaded.")
    return array.checked(name, size)


def open_npy(location: Location, selection: Selection) -> Opened:
    selection.allow(location.name)
    return array_rows(npy_array(location.open, location.name, location.size()), selection)


class Archive(dict[str, RawArray]):
    """The arrays of an .npz file, each opened when it is first looked up."""

    def __init__(self, location: Location) -> None:
        self.location = location
        with location.open() as file, zipfile.ZipFile(file) as archive:
            members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
        self.members = {member.filename.removesuffix(".npy"): member for member in members}

    def __missing__(self, key: str) -> RawArray:
        location, member = self.location, self.members[key]

        # Through zipfile even when not compressed, as that checks the member's CRC.
        def stream() -> IO[bytes]:
            with zipfile.ZipFile(location.path if location.is_local else location.open()) as file:
                return file.open(member)

        size = min(member.file_size, location.size() * MAX_DEFLATE_RATIO)
        return self.setdefault(key, npy_array(stream, location.name, size).unpacked())


def open_npz(location: Location, selection: Selection) -> Opened:
    archive = Archive(location)
    keys = list(archive.members)
    selection.allow(location.name, "key")
    if {"format", "shape", "data"} <= set(keys) and archive["format"].dtype.kind in "SU":
        selection.allow(f"the sparse matrix in {location.name}")
        layout = replace(archive["format"], shape=(1,))[:].astype(str)[0]
        shape = archive["shape"][:3].tolist()
        if layout not in ("csr", "csc", "coo") or len(shape) != 2:
            raise InputError(
                f"{location.name} holds a {len(shape)}-D sparse array in {layout} form. "
                "Save a 2-D one, after .tocsr()."
            )
        return stored_sparse(layout, archive, shape), selection
    if selection.key is None:
        keys = [key for key in keys if len(archive[key].shape) > 1] or keys
    return array_rows(archive[choose_key(selection.key, keys, location.name)], selection)
