"""From parsed options to the library's settings, rows and cluster."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from bigspectral.inputs.errors import require
from bigspectral.pipeline.settings import Settings

#: Seconds to wait for a scheduler to answer.
CONNECT_TIMEOUT = 10


def settings_of(args: Namespace) -> dict[str, Any]:
    """The estimator's parameters that were given."""
    given = {f.name: getattr(args, f.name) for f in fields(Settings) if hasattr(args, f.name)}
    return given | {"verbose": not args.quiet}


def selection_of(args: Namespace) -> dict[str, Any]:
    """The options of `open_rows` that were given."""
    names = ("key", "id_column", "feature_axis", "storage_options")
    given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if args.columns:
        # Several words are whole names, so that a name can hold a comma.
        words = args.columns if len(args.columns) > 1 else args.columns[0].split(",")
        given["columns"] = [word.strip() for word in words]
    return given


@contextmanager
def scheduler(address: str | None) -> Iterator[None]:
    """Make the Dask cluster at this address, if any, the active one."""
    if address is None:
        yield
        return
    distributed = require("distributed", "cluster", "--scheduler")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT)
    except (OSError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"Cannot connect to a Dask scheduler at {address!r}: {error}. "
            "Give the address that 'dask scheduler' prints, such as tcp://HOST:8786."
        ) from error
    with client:
        yield
