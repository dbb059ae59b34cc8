"""One writer at a time: by a lock on a disk, and by a lease on an object store."""

import json
import threading
import time
import uuid
from contextlib import suppress
from typing import Self

from filelock import FileLock, Timeout
from fsspec import AbstractFileSystem

# Object stores have no locks, so there a writer proves that it is alive by rewriting its lease.
_HEARTBEAT = 2.0
_LEASE = 5 * _HEARTBEAT


class BusyError(ValueError):
    def __init__(self, store: str) -> None:
        super().__init__(f"Another run is writing to {store}. Wait for it, or choose another path.")


class Lock:
    """The system releases it however its process ends."""

    def __init__(self, path: str, store: str) -> None:
        self.lock, self.store = FileLock(f"{path}/file"), store

    def __enter__(self) -> Self:
        try:
            self.lock.acquire(timeout=1)
        except Timeout:
            raise BusyError(self.store) from None
        return self

    def __exit__(self, *_: object) -> None:
        self.lock.release()

    def check(self) -> None:
        """A lock is never lost."""


class Lease:
    """Leases are numbered, and the highest holds.

    The next is created only if it does not exist, which the object store decides for one writer.
    """

    def __init__(self, files: AbstractFileSystem, path: str, store: str) -> None:
        self.files, self.path, self.store = files, path, store
        self.owner, self.stopped = uuid.uuid4().hex, threading.Event()
        self.heart = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        number, lease = self._newest()
        deadline = time.monotonic() + _LEASE
        while lease and time.monotonic() < deadline:
            time.sleep(_HEARTBEAT)
            if (now := self._newest()) != (number, lease):
                if now[1]:
                    raise BusyError(self.store)
                number, lease = now
        self.number = number + 1
        try:
            self._write({"owner": self.owner}, mode="create")
        except OSError:
            if not self.files.exists(f"{self.path}/{self.number}"):
                raise
        self.check()
        if number:
            with suppress(FileNotFoundError):
                self.files.rm_file(f"{self.path}/{number}")
        self.heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped.set()
        self.heart.join()
        self._write({})

    def check(self) -> None:
        """Stop a writer that lost the race for the lease, or stalled until it lapsed."""
        if self._newest()[1].get("owner") != self.owner:
            raise BusyError(self.store)

    def _newest(self) -> tuple[int, dict]:
        names = [path.rsplit("/", 1)[-1] for path in self.files.ls(self.path, detail=False)]
        if not (number := max((int(name) for name in names if name.isdigit()), default=0)):
            return 0, {}
        try:
            return number, json.loads(self.files.cat_file(f"{self.path}/{number}"))
        except FileNotFoundError:
            # Only the holder of a later lease deletes one.
            raise BusyError(self.store) from None

    def _write(self, lease: dict, **options: str) -> None:
        self.files.pipe_file(f"{self.path}/{self.number}", json.dumps(lease).encode(), **options)

    def _renew(self) -> None:
        while not self.stopped.wait(_HEARTBEAT):
            # One failed request must not end the heartbeat.
            with suppress(OSError):
                self._write({"owner": self.owner, "time": time.time()})
