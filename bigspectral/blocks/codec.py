"""A block as bytes: a JSON header, then each array raw, so that reading copies nothing."""

import json
import math
from typing import Any

import numpy as np

# A cache line, so that mapped arrays suit vector instructions.
_ALIGNMENT = 64


def encode(block: dict[str, np.ndarray]) -> list[memoryview]:
    """The buffers whose concatenation is the block."""
    arrays = {name: np.asarray(array, order="C") for name, array in block.items()}
    header = json.dumps([[name, a.dtype.str, a.shape] for name, a in arrays.items()]).encode()
    parts = [memoryview(len(header).to_bytes(8, "little") + header)]
    parts += [array.reshape(-1).view(np.uint8).data for array in arrays.values()]
    return [p for part in parts for p in (part, memoryview(bytes(-len(part) % _ALIGNMENT)))]


def decode(buffer: Any) -> dict[str, np.ndarray]:
    """Views of the arrays in an encoded block."""
    offset = 8 + int.from_bytes(buffer[:8], "little")
    block = {}
    for name, dtype, shape in json.loads(buffer[8:offset]):
        offset += -offset % _ALIGNMENT
        block[name] = np.frombuffer(buffer, dtype, math.prod(shape), offset).reshape(shape)
        offset += block[name].nbytes
    return block
