"""Opening text files, compressed or not."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from fsspec.compression import compr

from bigspectral.inputs.errors import InputError
from bigspectral.inputs.files import COMPRESSIONS
from bigspectral.inputs.location import Location

#: Characters parsed at a time, and the most in one line.
BATCH_CHARACTERS = 1 << 19
MAX_LINE = 1 << 24


@contextmanager
def open_text(location: Location) -> Iterator[IO[str]]:
    unpack = compr[COMPRESSIONS.get("".join(location.suffixes[-1:]))]
    with location.open() as file:
        try:
            with io.TextIOWrapper(unpack(file, mode="rb"), "utf-8-sig", newline="") as text:
                yield text
        except UnicodeDecodeError:
            raise InputError(f"{location.name} is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(text: IO[str], n_characters: int = BATCH_CHARACTERS) -> list[str]:
    """Whole lines of about this size in all; none at the end of the file."""
    block = text.read(n_characters)
    if len(rest := text.readline(MAX_LINE)) == MAX_LINE:
        raise ValueError(f"a line is longer than {MAX_LINE:,} characters")
    return io.StringIO(block + rest, newline="").readlines()
