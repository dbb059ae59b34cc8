"""IDX files, as MNIST comes in, plain or gzipped."""

import gzip
from typing import IO, cast

import numpy as np

from bigspectral.inputs.binary import MAX_DEFLATE_RATIO, FileBytes, RawArray, Unpacked, check_length
from bigspectral.inputs.dense import ArrayRows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def idx_array(location: Location) -> RawArray:
    with location.open() as file:
        packed = file.read(2) == b"\x1f\x8b"

    def stream() -> IO[bytes]:
        if not packed:
            return location.open()
        return cast(IO[bytes], gzip.open(location.path if location.is_local else location.open()))

    with stream() as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES:
            raise InputError(f"{location.name} is not an IDX file.")
        shape = tuple(np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist())
        offset, dtype = file.tell(), np.dtype(_TYPES[magic[2]])
    room = location.size() * (MAX_DEFLATE_RATIO if packed else 1) - offset
    size = check_length(location.name, shape, dtype, room)
    if not packed and size < room:
        raise InputError(f"{location.name} is corrupt: it is longer than its header says.")
    data = Unpacked(stream, offset + size) if packed else FileBytes(location)
    return RawArray(data, offset, shape, dtype, fortran=False)


def open_idx(location: Location, selection: Selection) -> Rows:
    selection.allow(location.name, "feature_axis")
    array = idx_array(location)
    return ArrayRows(array, selection.feature_axis, name=location.name, guard=location.reading)
