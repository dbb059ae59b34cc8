"""Keeps outputs away from inputs. Only names are compared, so no URL is ever opened."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath, PurePosixPath

from fsspec.registry import known_implementations

from bigspectral.inputs.errors import InputError

_URL = re.compile(r"(?P<protocol>\w+)://(?:[^/]*@)?(?P<path>[^?]*)")


def refuse_overlap(output: str | os.PathLike, inputs: Iterable[str | os.PathLike | None]) -> None:
    """Refuse an output that is one of the inputs, lies inside one, or holds one."""
    for source in filter(None, inputs):
        if lies_in(output, source) or lies_in(source, output):
            raise InputError(
                f"Writing {_shown(output)} would change {_shown(source)}. Choose another path."
            )


def lies_in(inner: str | os.PathLike, outer: str | os.PathLike) -> bool:
    """Whether `inner` is `outer` or is below it, under any spelling or link."""
    parents = {parent for name in _names(inner) for parent in (name, *name.parents)}
    return any(_is_same(parent, name) for parent in parents for name in _names(outer))


def _names(place: str | os.PathLike) -> list[PurePath]:
    text = os.fspath(place).removeprefix("file://")
    if url := _URL.search(text):
        # Several protocols can name one file system, as s3 and s3a do.
        system = known_implementations.get(url["protocol"], {}).get("class", url["protocol"])
        return [PurePosixPath(system, url["path"].lstrip("/"))]
    path = Path(text).expanduser()
    # A link inside a folder is part of that folder, wherever it leads.
    return [path.resolve(), *([path.parent.resolve() / path.name] if path.is_symlink() else [])]


def _is_same(first: PurePath, second: PurePath) -> bool:
    if isinstance(first, Path) and isinstance(second, Path) and first.exists() and second.exists():
        return first.samefile(second)
    return first == second


def _shown(place: str | os.PathLike) -> str:
    """The name without any credentials."""
    url = _URL.search(os.fspath(place))
    return f"{url['protocol']}://{url['path']}" if url else os.fspath(place)
