"""Random streams that depend only on the seed and on where they are used."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, block: int = 0) -> np.random.Generator:
    """The stream for one purpose in one block, the same on any retry, resume or worker."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), block])
