"""Where a file is: a local path, or a URL that fsspec reads."""

import os
import re
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec

from bigspectral.inputs.errors import MissingInputError, reading, require

#: The parts of a URL that can hold credentials: the user and password, and the query.
_SECRET = re.compile(r"(?<=://)[^/]*@|\?.*")


class Location:
    """A file or folder. `name` is safe to print and to store."""

    def __init__(self, source: str | os.PathLike, storage_options: dict | None = None) -> None:
        self.url, self.storage_options = os.fspath(source), storage_options or {}
        self.is_local = "://" not in self.url or self.url.startswith("file://")
        self.secrets: list[str] = []
        if self.is_local:
            self.name = self.url
            self.path = str(Path(self.url.removeprefix("file://")).expanduser().absolute())
            self.fs = fsspec.filesystem("file")
            return
        self.name = _SECRET.sub("", self.url)
        self.secrets = [*_SECRET.findall(self.url), *_secret_values(self.storage_options)]
        if self.url.startswith("s3://"):
            require("s3fs", "s3", "Reading from S3")
        with self.reading():
            self.fs, self.path = fsspec.url_to_fs(self.url, **self.storage_options)

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.name.lower()).suffixes

    def reading(self) -> AbstractContextManager:
        return reading(self.name, self.secrets)

    def open(self) -> IO[bytes]:
        return Path(self.path).open("rb") if self.is_local else self.fs.open(self.path, "rb")

    def size(self) -> int:
        return self.fs.size(self.path)

    def missing(self) -> MissingInputError:
        return MissingInputError(f"{self.name} does not exist.")


def _secret_values(options: dict[str, Any]) -> list[str]:
    found = []
    for name, value in options.items():
        if isinstance(value, dict):
            found += _secret_values(value)
        elif (
            value and isinstance(value, str) and re.search("key|secret|token|pass|auth", name, re.I)
        ):
            found.append(value)
    return found
