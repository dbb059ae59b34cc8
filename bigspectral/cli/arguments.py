"""From parsed options to the library's settings, rows and cluster."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from bigspectral.cli.describing import without_texts
from bigspectral.inputs import Rows, open_rows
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
    given = _given(
        args, "key", "id_column", "feature_axis", "header", "transpose", "storage_options"
    )
    for name, words in _given(args, "columns", "exclude").items():
        # Several words are whole names, so that a name can hold a comma.
        given[name] = [word.strip() for word in (words if words[1:] else words[0].split(","))]
    return given


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def open_input(args: Namespace) -> Rows:
    """The rows, or with --edges the network, that `cluster` was given."""
    selection = selection_of(args)
    ends = _given(args, "source_column", "target_column", "weight_column")
    if not args.edges:
        if ends:
            raise ValueError(f"{min(ends)} needs --edges.")
        return open_rows(args.input, **without_texts(args, selection))
    from bigspectral.inputs.networks.graphs import open_graph

    if others := selection.keys() - {"key", "header", "storage_options"}:
        raise ValueError(f"--{min(others).replace('_', '-')} does not apply to --edges.")
    if str(args.weight_column).lower() == "none" and args.weight_column:
        ends["weight_column"] = False
    return open_graph(args.input, **ends, **selection)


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
