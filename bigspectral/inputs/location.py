"""Where a file is: a local path, or a URL that fsspec reads."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from copy import copy
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
from fsspec.compression import compr

from bigspectral.inputs.errors import InputError, MissingInputError, reading, require

#: The parts of a URL that can hold credentials: the user and password, and the query.
_SECRET = re.compile(r"(?<=://)[^/]*@|\?.*")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
# A million columns fit. A file with no line breaks is refused before it fills the memory.
_MAX_LINE = 1 << 24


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
            self.fs.invalidate_cache()  # A folder may have changed since fsspec last listed it.

    def at(self, path: str) -> Location:
        """Another path on the same file system."""
        other = copy(self)
        other.path, other.url = path, path if self.is_local else self.fs.unstrip_protocol(path)
        other.name = _SECRET.sub("", other.url)
        return other

    @property
    def address(self) -> str:
        """What opens it from any working folder. Unlike `origin`, this may hold credentials."""
        return self.path if self.is_local else self.url

    @property
    def origin(self) -> str:
        return self.path if self.is_local else self.name

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.name.lower()).suffixes

    def reading(self) -> AbstractContextManager:
        return reading(self.name, self.secrets)

    def open(self) -> IO[bytes]:
        return Path(self.path).open("rb") if self.is_local else self.fs.open(self.path, "rb")

    def text_passages(self, size: int) -> Iterator[str]:
        """Whole lines of UTF-8 text, about `size` characters at a time, unpacked if need be."""
        with self.open() as file, self._unpacked(file) as unpacked:
            text = io.TextIOWrapper(unpacked, "utf-8-sig", newline="")
            try:
                while passage := text.read(size):
                    if len(rest := text.readline(_MAX_LINE)) == _MAX_LINE:
                        raise ValueError(f"a line is longer than {_MAX_LINE:,} characters")
                    if "\0" in passage:
                        raise UnicodeError
                    yield passage + rest
            except UnicodeError:
                raise InputError(f"{self.name} is not UTF-8 text. Save it as UTF-8.") from None

    def _unpacked(self, file: IO[bytes]) -> IO[bytes]:
        if (compression := COMPRESSIONS.get("".join(self.suffixes[-1:]))) != "zip":
            return compr[compression](file, mode="rb")
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not re.match(r"__MACOSX/|.*/$", name)]
        if len(names) != 1:
            raise InputError(f"{self.name} holds {len(names)} files, not one. Unpack it first.")
        return archive.open(names[0])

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
