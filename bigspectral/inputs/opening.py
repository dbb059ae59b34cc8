"""From whatever the user has to `Rows`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bigspectral.blocks.scratch import current_folder
from bigspectral.inputs.dense import find_feature_axis
from bigspectral.inputs.derived import Guarded, derive, transposed, with_columns
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.objects import open_object
from bigspectral.inputs.rows import Reopening, Rows, View
from bigspectral.inputs.selection import FeatureAxis, Selection, check_size, find_names


def open_rows(
    source: Any,
    key: str | None = None,
    columns: Sequence[str | int] | None = None,
    id_column: str | int | None = None,
    feature_axis: FeatureAxis = None,
    storage_options: dict[str, Any] | None = None,
    *,
    exclude: Sequence[str | int] | None = None,
    header: bool | None = None,
    transpose: bool = False,
) -> Rows:
    """Select lazy rows from an array, a data frame, a file or a URL, for `fit` or `predict`.

    Parameters
    ----------
    source
        A NumPy, SciPy sparse, Dask, Zarr or xarray array, a data frame, an `AnnData`, anything
        with `shape` and row slicing, or the path or URL of a file. Axes after the first are
        flattened.
    key
        Which array to read, in a file or group that holds several, such as `"obsm/X_pca"`.
    columns
        The columns to use, by name or by position from 0. By default, all but the id.
    id_column
        The column of a table that names its rows.
    feature_axis
        The number or name of the axis that holds the features, or a list of several. Every
        position along the other axes is then a row, as for the pixels of a (band, y, x) cube.
    storage_options
        Passed to fsspec for a URL. They are never stored or logged.
    exclude
        Columns to leave out.
    header
        Whether a text table's first row names its columns. By default this is judged from it.
    transpose
        Cluster the columns, after `columns` and `exclude` have chosen among them.

    Examples
    --------
    >>> import numpy as np
    >>> open_rows(np.zeros((3, 20, 30)), feature_axis=0).shape
    (600, 3)
    """
    selection = Selection(
        key,
        _as_list(columns),
        _as_list(exclude),
        id_column,
        feature_axis,
        header,
        transpose or None,
    )
    return _open(source, selection, storage_options)


def match_columns(source: Any, names: Sequence[str] | None, **options: Any) -> Rows:
    """Open `source` with exactly the columns that a model was fitted on, in their order.

    Columns are matched by position if either side has no names. `options` are those of
    `open_rows`. A table's other columns are not read, so they may hold anything.
    """
    storage_options = options.pop("storage_options", None)
    rows = _open(source, Selection(**options, expected=names), storage_options)
    if names is None or rows.columns is None or rows.columns == tuple(names):
        return rows
    return derive(with_columns, rows, find_names(names, rows.columns))


def _as_list(columns: Any) -> list | None:
    if columns is None:
        return None
    if isinstance(columns, str | int):
        return [columns]
    return [column.item() if hasattr(column, "item") else column for column in columns]


def _open(source: Any, selection: Selection, storage_options: dict | None = None) -> Rows:
    if selection.transpose or str(selection.feature_axis) in ("0", "-2"):
        selection = replace(selection, expected=None)
    if isinstance(source, Rows):
        if selection == Selection(expected=selection.expected):
            return source
        selection.allow("rows that are already open")
        rows = derive(_finish, source, selection, selection)
        rows.origin = None
        return rows
    if isinstance(source, str | os.PathLike):
        rows = _open_file(source, selection, storage_options)
    else:
        rows, rest = open_object(source, selection)
        reopen, rows = rows.reopen, _finish(rows, rest, selection)
        rows.reopen = reopen and Reopening(_finish, reopen, rest, selection)
    rows.scratch_folder = current_folder()
    return rows


def _open_file(source: Any, selection: Selection, storage_options: dict | None) -> Rows:
    from bigspectral.inputs.files import open_file
    from bigspectral.inputs.location import Location

    location = Location(source, storage_options)
    with location.reading():
        rows, rest = open_file(location, selection)
        rows = Guarded(_finish(rows, rest, selection), location.reading)
    options = {k: v for k, v in vars(selection).items() if v is not None and k != "expected"}
    rows.origin = {"source": location.origin, **options}
    rows.reopen = Reopening(_open, location.address, selection, storage_options)
    return rows


def _finish(rows: Rows, rest: Selection, asked: Selection) -> Rows:
    """Apply the `rest` of what was `asked`: the options that the reader did not apply itself."""
    for size, unit in zip(check_size(rows.shape), ("sample(s)", "feature(s)"), strict=True):
        if size < 1:
            raise InputError(
                f"Found array with 0 {unit} (shape={rows.shape}) while a minimum of 1 is required."
            )
    if find_feature_axis(rows.shape, rest.feature_axis) == (0,):
        rows = transposed(rows)
    if rest.columns is not None or rest.exclude:
        rows = with_columns(rows, rest.chosen(rows.columns, rows.shape[1]))
        return _finish(rows, Selection(transpose=rest.transpose), asked)
    rows = transposed(rows) if rest.transpose else rows
    if asked.columns is not None or asked.feature_axis is not None:
        rows = View(rows)
        rows.is_explicit = True
    return rows
