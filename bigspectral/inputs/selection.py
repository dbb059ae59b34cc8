"""Which part of a source the user asked for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields

from bigspectral.inputs.errors import InputError, listed


@dataclass(frozen=True)
class Selection:
    """The options of `open_rows`."""

    key: str | None = None
    columns: Sequence[str | int] | None = None
    id_column: str | int | None = None
    feature_axis: str | int | None = None
    #: Columns that a fitted model wants: a table that has them all need offer no others.
    expected: Sequence[str] | None = None

    def allow(self, source: str, *names: str) -> None:
        """Refuse options that would have no effect on this source."""
        for field in fields(self):
            given = getattr(self, field.name) is not None
            if given and field.name not in (*names, "columns", "expected"):
                raise InputError(f"{option(field.name)} does not apply to {source}.")


def option(name: str) -> str:
    """A setting as both the library and the command line spell it."""
    return f"{name} (--{name.replace('_', '-')})"


def choose_key(key: str | None, keys: Sequence[str], name: str) -> str:
    """The array to read, of those that a file holds."""
    if key is None and len(keys) == 1:
        return keys[0]
    if key is not None and key in keys:
        return key
    if not keys:
        raise InputError(f"{name} holds no array of numbers.")
    problem = "holds several arrays" if key is None else f"has no array {key!r}"
    raise InputError(f"{name} {problem}. Choose one with {option('key')}: {listed(keys, 50)}.")


def find_columns(wanted: Sequence[str | int], names: Sequence[str] | None, count: int) -> list[int]:
    """The positions of columns given by name, or by position from 0."""
    places: dict[str | int, list[int]] = defaultdict(list)
    folded = defaultdict(list)
    for place, name in enumerate(names or ()):
        places[name].append(place)
        folded[name.casefold()].append(place)
    found, missing = [], []
    for column in wanted:
        if matches := places.get(column) or (isinstance(column, str) and folded[column.casefold()]):
            if len(matches) > 1:
                raise InputError(f"{len(matches)} columns are named {column!r}. Rename them.")
            found.append(matches[0])
        elif str(column).isdecimal() and int(column) < count and _positional(column, names):
            found.append(int(column))
        else:
            missing.append(column)
    if missing:
        present = listed(names) if names else f"unnamed, and numbered 0 to {count - 1}"
        raise InputError(f"The input has no column {listed(missing)}. Its columns are {present}.")
    if len(set(found)) < len(found):
        raise InputError(f"{option('columns')} names a column twice.")
    return found


def _positional(column: str | int, names: Sequence[str] | None) -> bool:
    # Where columns have names, "3" could only be a name that is missing.
    return not isinstance(column, str) or not names
