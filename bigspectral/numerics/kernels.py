"""numba's `njit`, with a cache that notices changes to the other files that a kernel is made from.

numba checks only the kernel's own file, so after an upgrade it would go on running the old code of
whatever the kernel calls.
"""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba

import bigspectral


def njit(**options: Any) -> Callable[[Callable], Any]:
    def define(function: Callable) -> Any:
        # The cache's files are named after the function.
        function.__qualname__ += f"_{_digest(function.__module__):08x}"
        return numba.njit(**options)(function)

    return define


@cache
def _digest(name: str) -> int:
    """Of the release, which covers imported constants, and of the compiled modules used."""
    digest = zlib.crc32(bigspectral.__version__.encode())
    used = {_home(value) for value in vars(sys.modules[name]).values()} - {name, __name__}
    for other in sorted(other for other in used if other.startswith("bigspectral.")):
        if vars(module := sys.modules[other]).keys() & {"njit", "intrinsic"}:
            digest = zlib.crc32(Path(str(module.__file__)).read_bytes(), digest ^ _digest(other))
    return digest


def _home(value: Any) -> str:
    return str(getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", ""))
