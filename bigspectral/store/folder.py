"""A store's folder: whether it is ours, its files, and who may write to it."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from bigspectral.blocks.scratch import scratch_in
from bigspectral.blocks.stored import array_metadata, group_metadata, printable, write_whole
from bigspectral.store.claims import Lease, Lock

CREATOR = "bigspectral"
#: An empty array, inside which Zarr does not look for members.
LOCK = "blocks/lock"
# Requests to an object store at one time.
_REQUESTS = 16


def scratch_beside(store: str | os.PathLike | None) -> AbstractContextManager:
    """Input that is opened meanwhile is decoded onto a local store's disk, not into TMPDIR."""
    return scratch_in(None if store is None else Folder(store).nearest_local_folder())


class Folder:
    """A path or URL, taken literally. Messages name it without any credentials that it held."""

    def __init__(self, store: str | os.PathLike) -> None:
        if "://" in (name := os.fspath(store)):
            self.files, self.path = url_to_fs(name, use_listings_cache=False)
        else:
            # Not through fsspec, to which "::" in a name chains file systems.
            self.files, self.path = LocalFileSystem(), Path(name).expanduser().absolute().as_posix()
        self.path = self.path.rstrip("/")
        self.is_local = isinstance(self.files, LocalFileSystem)
        self._claim: Lock | Lease | None = None

    def __str__(self) -> str:
        return printable(self.path)

    def attributes(self, group: str = "") -> dict[str, Any] | None:
        """A Zarr group's attributes, or None if it is not one."""
        try:
            return dict(
                json.loads(self.files.cat_file(self.join(group, "zarr.json")))["attributes"]
            )
        except FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError:
            return None

    def set_attributes(
        self, group: str, attributes: dict[str, Any], listed: Sequence[str] = ()
    ) -> None:
        """The `listed` arrays go into the group's consolidated metadata, which xarray expects."""
        self.check_claim()
        paths = {name: self.join(group, name, "zarr.json") for name in listed}
        members = {name: json.loads(self.files.cat_file(path)) for name, path in paths.items()}
        metadata = group_metadata(attributes, members)
        write_whole(self.files, {self.join(group, "zarr.json"): [metadata]})

    def join(self, *parts: str) -> str:
        return "/".join([self.path, *filter(None, parts)])

    def names(self, group: str = "") -> list[str]:
        if not self.files.exists(path := self.join(group)):
            return []
        # An object store may list the marker of the folder itself.
        entries = [entry for entry in self.files.ls(path, detail=False) if entry != f"{path}/"]
        return [entry.rstrip("/").rsplit("/", 1)[-1] for entry in entries]

    def remove(self, *parts: str) -> None:
        """Delete a file or folder. Not by fsspec's `rm`, to which "run[1]" also means "run1"."""
        self.check_claim()
        path = self.join(*parts)
        if not self.is_local:
            with ThreadPoolExecutor(_REQUESTS) as pool:
                list(pool.map(self.files.rm_file, self.files.find(path)))
        elif Path(path).is_dir() and not Path(path).is_symlink():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    def steps(self) -> list[str]:
        return sorted(set(self.names("blocks")) - {"zarr.json", "lock"})

    def remove_steps(self, is_needless: Callable[[str], bool]) -> None:
        for step in filter(is_needless, self.steps()):
            self.remove("blocks", step)

    def check_is_ours(self) -> None:
        """Refuse a place that holds anything but a store of ours, or lies inside one."""
        for parent in Path(self.path).resolve().parents if self.is_local else ():
            with suppress(PermissionError):
                if Folder(parent).is_ours:
                    raise ValueError(f"{self} lies inside the store {parent}. Choose another path.")
        names = [name for name in self.names() if not name.endswith(".partial")]
        # A run that is starting, or was killed as it started, has written only its claim.
        is_new = not names or (names == ["blocks"] and self.names("blocks") == ["lock"])
        if not is_new and not self.is_ours:
            raise ValueError(
                f"{self} exists and is not a bigspectral store, so it is never replaced. "
                "Choose another path."
            )

    @property
    def is_ours(self) -> bool:
        return (self.attributes() or {}).get("creator") == CREATOR

    def nearest_local_folder(self) -> str | None:
        """Where scratch files go: the store's own disk, which is known to be meant for data."""
        if not self.is_local:
            return None
        return str(next(p for p in (Path(self.path), *Path(self.path).parents) if p.is_dir()))

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Become the only writer, creating the store if need be. A dead writer's claim lapses."""
        self.check_is_ours()
        path = self.join(LOCK)
        write_whole(self.files, {f"{path}/zarr.json": [array_metadata(np.dtype("u1"), (0,))]})
        with (
            Lock(path, str(self)) if self.is_local else Lease(self.files, path, str(self)) as claim
        ):
            self._claim = claim
            try:
                if self.attributes() is None:
                    self.set_attributes("", {"creator": CREATOR, "status": "unfinished"})
                self.set_attributes("blocks", {})
                yield
            finally:
                self._claim = None

    def check_claim(self) -> None:
        assert self._claim is not None, "Only the holder of the claim may write."
        self._claim.check()
