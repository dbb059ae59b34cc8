"""Output that appears whole or not at all."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bigspectral.inputs.errors import InputError


def check_folder(path: Path) -> None:
    """Refuse a path at which nothing could be created."""
    if not path.absolute().parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path.absolute().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {path.parent} is read-only.")


def already_exists(path: str | os.PathLike) -> InputError:
    return InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def replacing(path: str | os.PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write a file or folder at, which moves to `path` on success.

    Without `overwrite`, an existing file is accepted only if it has the same contents.
    """
    path = Path(path)
    check_folder(path)
    folder = tempfile.mkdtemp(prefix=f".{path.name[:100]}.", suffix=".partial", dir=path.parent)
    try:
        draft = Path(folder) / path.name
        yield draft
        if path.exists() and not overwrite and not filecmp.cmp(draft, path, shallow=False):
            raise already_exists(path)
        draft.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
