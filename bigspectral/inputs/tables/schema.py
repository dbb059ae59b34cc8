"""Which columns of a table are features and which is the id. None is used or dropped unasked."""

import re
from collections.abc import Sequence

from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.selection import Selection, find_columns, option

#: What spreadsheets, pandas, R and Polars call a column of row numbers that had no name.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_\d+__")


def split_columns(
    names: Sequence[str], selection: Selection, source: str, index: int | None = None
) -> tuple[list[int], int | None]:
    """The positions of the features and of the id, which is `index` unless one is asked for."""
    selection.allow(source, "id_column")
    id_place = index
    if (id_column := selection.id_column) is not None:
        # A column with no name can only be given by its position.
        by_place = str(id_column).isdecimal() and id_column not in names
        [id_place] = find_columns([int(id_column) if by_place else id_column], names, len(names))
    wanted = selection.columns if selection.columns is not None else selection.expected
    if wanted is not None and list(wanted) != list(names):
        return find_columns(wanted, names, len(names)), id_place
    features = [place for place in range(len(names)) if place not in (id_place, index)]
    for place in features if wanted is None else ():
        if _UNNAMED.fullmatch(names[place]):
            called = f" ({names[place]!r})" if names[place] else ""
            raise InputError(
                f"Column {place}{called} of {source} has no name, like a column of row numbers. "
                f"Keep it as the id with id_column={place} (--id-column {place}), "
                f"or name the columns to cluster with {option('columns')}."
            )
        if names[place].lower() == "id":
            raise InputError(
                f"Column {names[place]!r} of {source} would be clustered as a feature. Keep it as "
                f"the id with {option('id_column')}, or name it among the {option('columns')}."
            )
    return features, id_place


def not_numbers(names: Sequence[str], source: str, example: str = "") -> InputError:
    """The error for feature columns of text, dates and the like."""
    subject = f"Column {names[0]!r}" if len(names) == 1 else f"Columns {listed(names)}"
    return InputError(
        f"{subject} of {source} {'does' if len(names) == 1 else 'do'} not hold numbers{example}. "
        f"Keep a column as the id with {option('id_column')}, "
        f"or name the columns to cluster with {option('columns')}."
    )
