"""A store's folder: whether it is ours, its metadata files, and who may write to it."""

import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from bigspectral.blocks.shelf import Stored, write_whole

CREATOR = "bigspectral"
_LOCK = "blocks/lock"
# Object stores have no locks, so there a writer proves that it is alive by rewriting a lease.
_HEARTBEAT = 2.0
_LEASE = 5 * _HEARTBEAT
# Requests to an object store at one time.
_REQUESTS = 16


class Folder:
    """A path or URL. Messages name it without any credentials that the URL held."""

    def __init__(self, store: str | os.PathLike) -> None:
        if "://" in (name := os.fspath(store)):
            self.files, self.path = url_to_fs(name, use_listings_cache=False)
        else:
            # Not through fsspec, to which "::" in a name chains file systems.
            self.files, self.path = LocalFileSystem(), Path(name).expanduser().absolute().as_posix()
        self.path = self.path.rstrip("/")
        self.is_local = isinstance(self.files, LocalFileSystem)

    def __str__(self) -> str:
        return self.path.split("?")[0].rsplit("@", 1)[-1] if not self.is_local else self.path

    def attributes(self, group: str = "") -> dict[str, Any] | None:
        """A Zarr group's attributes, or None if it is not one."""
        try:
            return dict(
                json.loads(self.files.cat_file(self.join(group, "zarr.json")))["attributes"]
            )
        except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
            return None

    def set_attributes(self, group: str, attributes: dict[str, Any]) -> None:
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        write_whole(self.files, self.join(group, "zarr.json"), [json.dumps(metadata).encode()])

    def join(self, *parts: str) -> str:
        return "/".join([self.path, *filter(None, parts)])

    def names(self, group: str = "") -> list[str]:
        if not self.files.exists(path := self.join(group)):
            return []
        return [entry.rstrip("/").rsplit("/", 1)[-1] for entry in self.files.ls(path, detail=False)]

    def remove(self, *parts: str) -> None:
        """Delete a file or folder. Not by fsspec's `rm`, to which "run[1]" also means "run1"."""
        path = self.join(*parts)
        if not self.is_local:
            with ThreadPoolExecutor(_REQUESTS) as pool:
                list(pool.map(self.files.rm_file, self.files.find(path)))
        elif Path(path).is_dir() and not Path(path).is_symlink():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    def move(self, source: str, target: str) -> None:
        """Rename a folder; object storage has none, so there each file is copied."""
        source, target = self.join(source), self.join(target)
        if self.is_local:
            Path(source).rename(target)
        else:
            for name in self.files.find(source):
                self.files.cp_file(name, target + name.split(source, 1)[1])

    def check_is_ours(self) -> None:
        """Refuse a place that holds anything but a store of ours."""
        for parent in Path(self.path).resolve().parents if self.is_local else ():
            if (Folder(parent).attributes() or {}).get("creator") == CREATOR:
                raise ValueError(f"{self} lies inside the store {parent}. Choose another path.")
        is_ours = (self.attributes() or {}).get("creator") == CREATOR
        if not is_ours and any(not name.endswith(".partial") for name in self.names()):
            raise ValueError(
                f"{self} exists and is not a bigspectral store, so it is never replaced. "
                "Choose another path."
            )

    def nearest_local_folder(self) -> str | None:
        """Where scratch files go: the store's own disk, which is known to be meant for data."""
        if not self.is_local:
            return None
        return str(next(p for p in (Path(self.path), *Path(self.path).parents) if p.is_dir()))

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Become the only writer, creating the store if need be. A dead writer's claim lapses."""
        self.check_is_ours()
        if self.attributes() is None:
            write_whole(self.files, self.join("zarr.json"), [_UNFINISHED])
        self.set_attributes("blocks", {})
        with self._lock() if self.is_local else self._lease():
            yield

    def _busy(self) -> ValueError:
        return ValueError(f"Another run is writing to {self}. Wait for it, or choose another path.")

    @contextmanager
    def _lock(self) -> Iterator[None]:
        # Inside an array, where Zarr does not look for members.
        Stored(self.files, self.join(_LOCK)).save({})
        try:
            lock = FileLock(self.join(_LOCK, "file")).acquire(timeout=1)
        except Timeout:
            raise self._busy() from None
        with lock:
            yield

    @contextmanager
    def _lease(self) -> Iterator[None]:
        if seen := self.attributes(_LOCK):
            for _ in range(int(_LEASE / _HEARTBEAT)):
                time.sleep(_HEARTBEAT)
                if (now := self.attributes(_LOCK)) and now != seen:
                    raise self._busy()
        self.owner, stopped = uuid.uuid4().hex, threading.Event()
        self.set_attributes(_LOCK, {"owner": self.owner})

        def renew() -> None:
            while not stopped.wait(_HEARTBEAT) and self._holds_lease():
                self.set_attributes(_LOCK, {"owner": self.owner, "time": time.time()})

        (heart := threading.Thread(target=renew, daemon=True)).start()
        try:
            yield
        finally:
            stopped.set()
            heart.join()
            if self._holds_lease():
                self.set_attributes(_LOCK, {})

    def _holds_lease(self) -> bool:
        return (self.attributes(_LOCK) or {}).get("owner") == self.owner

    def check_claim(self) -> None:
        """Of two runs that took a lease at the same moment, the earlier writer stops here."""
        if not self.is_local and not self._holds_lease():
            raise self._busy()


_UNFINISHED = json.dumps(
    {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {"creator": CREATOR, "status": "unfinished"},
    }
).encode()
