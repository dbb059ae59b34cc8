"""IDX files, as MNIST comes in, plain or gzipped."""

import gzip
from typing import Any

import numpy as np

from bigspectral.inputs.binary import MAX_DEFLATE_RATIO, RawArray
from bigspectral.inputs.dense import array_rows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.selection import Opened, Selection

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def idx_array(location: Location) -> RawArray:
    with location.open() as file:
        packed = file.read(2) == b"\x1f\x8b"

    def stream() -> Any:
        if not packed:
            return location.open()
        return gzip.open(location.path if location.is_local else location.open())

    with stream() as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES:
            raise InputError(f"{location.name} is not an IDX file.")
        shape = tuple(np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist())
        array = RawArray(stream, file.tell(), shape, np.dtype(_TYPES[magic[2]]))
    if packed:
        return array.checked(location.name, location.size() * MAX_DEFLATE_RATIO).unpacked()
    if array.offset + array.nbytes < location.size():
        raise InputError(f"{location.name} is corrupt: it is longer than its header says.")
    return array.checked(location.name, location.size())


def open_idx(location: Location, selection: Selection) -> Opened:
    selection.allow(location.name)
    return array_rows(idx_array(location), selection)
