"""Which part of a source the user asked for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.rows import Rows

#: Rows and columns are numbered in 32 bits.
MAX_SIZE = 2**31 - 1

FeatureAxis = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Selection:
    """The options of `open_rows`."""

    key: str | None = None
    columns: Sequence[str | int] | None = None
    exclude: Sequence[str | int] | None = None
    id_column: str | int | None = None
    feature_axis: FeatureAxis = None
    header: bool | None = None
    transpose: bool | None = None
    #: Columns that a fitted model wants: a table that has them all need offer no others.
    expected: Sequence[str] | None = None

    def allow(self, source: str, *names: str) -> None:
        """Refuse options that would have no effect on this source."""
        for name in ("key", "id_column", "header"):
            if (value := getattr(self, name)) is not None and name not in names:
                raise InputError(f"{name}={value!r} does not apply to {source}.")

    def chosen(self, names: Sequence[str] | None, count: int) -> list[int]:
        """The positions of the `columns`, or of all, less those to `exclude`."""
        places = range(count) if self.columns is None else find_columns(self.columns, names, count)
        excluded = set(find_columns(self.exclude or (), names, count))
        return [place for place in places if place not in excluded]


#: What a reader returns: the rows, and the options that it has left for its caller to apply.
Opened = tuple[Rows, Selection]


def check_size(shape: tuple[int, int]) -> tuple[int, int]:
    if max(shape) > MAX_SIZE:
        raise InputError(
            f"The input claims {shape[0]:,} rows and {shape[1]:,} columns. "
            f"The limit for each is {MAX_SIZE:,}."
        )
    return shape


def choose_key(key: str | None, keys: Sequence[str], name: str) -> str:
    """The array to read, of those that a file holds."""
    if key is None and len(keys) == 1:
        return keys[0]
    if key is not None and key in keys:
        return key
    if not keys:
        raise InputError(f"{name} holds no array of numbers with two or more axes.")
    problem = "holds several arrays" if key is None else f"has no array {key!r}"
    raise InputError(f"{name} {problem}. Choose one with key=NAME: {listed(keys, 50)}.")


def find_columns(wanted: Sequence[str | int], names: Sequence[str] | None, count: int) -> list[int]:
    """The positions of columns given by name, or by position from 0."""
    places: dict[str | int, list[int]] = defaultdict(list)
    folded = defaultdict(list)
    for place, name in enumerate(names or () if wanted else ()):
        places[name].append(place)
        folded[name.casefold()].append(place)
    # Among names that are numbers, "3" could only be a name that is missing.
    are_words = not any(str(name).isdecimal() for name in places)
    found, missing = [], []
    for column in wanted:
        if matches := places.get(column) or (isinstance(column, str) and folded[column.casefold()]):
            if len(matches) > 1:
                raise InputError(f"{len(matches)} columns are named {column!r}. Rename them.")
            found.append(matches[0])
        elif (
            str(column).isdecimal() and int(column) < count and (are_words or column != str(column))
        ):
            found.append(int(column))
        else:
            missing.append(column)
    if missing:
        present = listed(names) if names else f"unnamed, and numbered 0 to {count - 1}"
        raise InputError(f"The input has no column {listed(missing)}. Its columns are {present}.")
    if len(set(found)) < len(found):
        raise InputError(f"A column is named twice in {listed(wanted)}.")
    return found


def find_names(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """As `find_columns`, for the names that a model was fitted on, which are never positions."""
    return find_columns(wanted, names, 0)
