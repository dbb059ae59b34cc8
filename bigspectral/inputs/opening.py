"""From whatever the user has to `Rows`."""

import os
import threading
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

from bigspectral.inputs.errors import InputError
from bigspectral.inputs.objects import open_object
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection, find_columns
from bigspectral.inputs.subsets import Columns

#: Rows and columns are numbered in 32 bits.
MAX_SIZE = 2**31 - 1

_REOPENED: dict[str, Rows] = {}
_REOPENING = threading.Lock()


def open_rows(
    source: Any,
    key: str | None = None,
    columns: Sequence[str | int] | None = None,
    id_column: str | int | None = None,
    feature_axis: str | int | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Rows:
    """Select lazy rows from an array, a data frame, a file or a URL, for `fit` or `predict`.

    Parameters
    ----------
    source
        A NumPy, SciPy sparse, Dask, Zarr or xarray array, a data frame, anything with `shape` and
        row slicing, or the path or URL of a file. Axes after the first are flattened.
    key
        Which array to read, in a file or group that holds several, such as `"obsm/X_pca"`.
    columns
        The columns to use, by name or by position from 0. By default, all but the id.
    id_column
        The column of a table that names its rows.
    feature_axis
        The number or name of the axis that holds the features. Every position along the other
        axes is then a row, as for the pixels of a (band, y, x) cube.
    storage_options
        Passed to fsspec for a URL. They are never stored or logged.

    Examples
    --------
    >>> import numpy as np
    >>> open_rows(np.zeros((3, 20, 30)), feature_axis=0).shape
    (600, 3)
    """
    return _open(
        source, Selection(key, _as_list(columns), id_column, feature_axis), storage_options
    )


def match_columns(source: Any, names: Sequence[str] | None, **options: Any) -> Rows:
    """Open `source` with exactly the columns that a model was fitted on, in their order.

    Columns are matched by position if either side has no names. `options` are those of
    `open_rows`. A table's other columns are not read, so they may hold anything.
    """
    storage_options = options.pop("storage_options", None)
    rows = _open(source, Selection(**options, expected=names), storage_options)
    if names is None or rows.columns is None or rows.columns == tuple(names):
        return rows
    return _select(rows, names)


def _as_list(columns: Any) -> list | None:
    if columns is None:
        return None
    return (
        [columns]
        if isinstance(columns, str)
        else [getattr(c, "item", lambda c=c: c)() for c in columns]
    )


def _open(source: Any, selection: Selection, storage_options: dict[str, Any] | None) -> Rows:
    origin = None
    if isinstance(source, Rows):
        selection.allow("rows that are already open")
        rows, origin = source, source.origin if selection.columns is None else None
    elif isinstance(source, str | os.PathLike):
        from bigspectral.inputs.files import open_file
        from bigspectral.inputs.location import Location

        location = Location(source, storage_options)
        rows = open_file(location, selection)
        options = {name: value for name, value in vars(selection).items() if value is not None}
        options.pop("expected", None)
        origin = {"source": location.path if location.is_local else location.name, **options}
    else:
        rows = open_object(source, selection)
    # Tables have chosen their columns already, so as not to read the others.
    if selection.columns is not None and (rows is source or not rows.selects_columns):
        rows = _select(rows, selection.columns)
    _check_shape(rows.shape)
    if origin and not isinstance(source, Rows):
        arguments = (location.url if not location.is_local else location.path, selection)
        rows.reopen = partial(_reopen, uuid.uuid4().hex, *arguments, storage_options)
    rows.origin = origin
    return rows


def _reopen(token: str, *arguments: Any) -> Rows:
    """Open a file once in a worker, however many windows on it arrive there."""
    with _REOPENING:
        if token not in _REOPENED:
            _REOPENED.clear()
            _REOPENED[token] = _open(*arguments)
        return _REOPENED[token]


def _select(rows: Rows, columns: Sequence[str | int]) -> Rows:
    return Columns(rows, find_columns(columns, rows.columns, rows.shape[1]))


def _check_shape(shape: tuple[int, int]) -> None:
    for size, unit in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size < 1:
            raise InputError(
                f"Found array with 0 {unit} (shape={shape}) while a minimum of 1 is required."
            )
    if max(shape) > MAX_SIZE:
        raise InputError(
            f"The input claims {shape[0]:,} rows and {shape[1]:,} columns. "
            f"The limit for each is {MAX_SIZE:,}."
        )
