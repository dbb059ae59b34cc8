"""How bad input is reported."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """Input that cannot be used as it is. The message says why."""


class MissingInputError(InputError, FileNotFoundError):
    """An input path that does not exist."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def reading(name: str, secrets: Iterable[str] = ()) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one error that names the file."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        if is_disk_full(error):
            raise
        cause = said = " ".join(str(error).split()) or type(error).__name__
        for secret in secrets:
            cause = cause.replace(secret, "…")
        shown = "".join(c if c.isprintable() else "?" for c in cause[:400])
        raise InputError(f"Cannot read {name}: {shown}") from (error if cause == said else None)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        command = f"pip install 'bigspectral[{extra}]'"
        raise InputError(f"{purpose} needs {package}. Install it with: {command}") from error


def listed(names: Iterable[Any], most: int = 20) -> str:
    """Names for a message, quoted, and cut short if there are many."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
