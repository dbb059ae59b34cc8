"""Which columns of a table are features and which is the id. None is used or dropped unasked."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.selection import Selection, find_columns, find_names

#: What spreadsheets, pandas, R and Polars call a column of row numbers that had no name.
UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_\d+__")
#: Names that say "id", and names that do so only over distinct whole numbers, unlike "lipid".
_ID = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z]I[Dd]")
_MAYBE_ID = re.compile(r".*id|id[\W_].*|index|row([\W_]?(no|num|number))?", re.IGNORECASE)
# Fewer whole numbers may all differ by chance.
_FEWEST_IDS = 10

#: The first values of the column at a position: floats with NaN for blanks, or else objects.
Head = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Columns:
    """The columns of a table, and the positions of its features and of its id."""

    source: str
    names: Sequence[str]
    features: list[int]
    id_place: int | None
    selection: Selection

    @classmethod
    def choose(
        cls,
        names: Sequence[str],
        selection: Selection,
        source: str,
        index: Sequence[int] = (),
        ignored: Sequence[int] = (),
    ) -> Columns:
        """The `index` is the id unless another is asked for. No `ignored` column is a feature."""
        id_place = index[0] if len(index) == 1 else None
        if (id_column := selection.id_column) is not None:
            # A column with no name can only be given by its position.
            by_place = str(id_column).isdecimal() and id_column not in names
            [id_place] = find_columns(
                [int(id_column) if by_place else id_column], names, len(names)
            )
        if selection.columns is not None:
            features = selection.chosen(names, len(names))
        elif selection.expected is not None and list(selection.expected) != list(names):
            features = find_names(selection.expected, names)
        else:
            others = {id_place, *index, *ignored}
            features = [p for p in selection.chosen(names, len(names)) if p not in others]
        return cls(source, names, features, id_place, selection)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self.names[place] for place in self.features)

    @property
    def rest(self) -> Selection:
        """The options that are still to be applied to the table's rows."""
        return Selection(
            feature_axis=self.selection.feature_axis, transpose=self.selection.transpose
        )

    def suspected_ids(self, head: Head) -> dict[int, str]:
        """The features that seem to number the rows, each with the reason."""
        if self.selection.columns is not None or self.selection.expected is not None:
            return {}
        found = {}
        for place in self.features:
            if UNNAMED.fullmatch(name := self.names[place]):
                found[place] = "has no name, like a column of row numbers"
            elif _ID.fullmatch(name) or (_MAYBE_ID.fullmatch(name) and _are_ids(head(place))):
                found[place] = "looks like an id"
        return found

    def check(self, unusable: Mapping[int, str], head: Head) -> None:
        """Raise one error for all columns at fault. `unusable` says why some hold no numbers."""
        faults = dict(sorted((self.suspected_ids(head) | dict(unusable)).items()))
        if not faults:
            return
        blanks = {p: np.isnan(head(p)).mean() for p in self.features if p not in faults}
        faults |= {p: "is mostly blank" for p, share in blanks.items() if share > 0.5}
        lines = [f"Column {self._called(p)!r} {why}." for p, why in list(faults.items())[:20]]
        lines += [f"So it goes on for {len(faults) - 20:,} more."] * (len(faults) > 20)
        options = self._mending(faults, head)
        if gaps := [self._called(p) for p, share in blanks.items() if 0 < share <= 0.5]:
            lines.append(f"Blanks are in {listed(gaps)}; their rows can be left out.")
            options += " and fit with nan_policy='omit'"
        advice = f"Open it with {options}."
        if len(self.names) <= 3 and {0, 1} <= set(faults):
            edges = "If each row is an edge, use open_graph (--edges)."
            advice = f"{advice} {edges}" if len(faults) < len(self.features) else edges
        details = "".join(f"\n  {line}" for line in lines)
        raise InputError(f"Some columns of {self.source} cannot be clustered.{details}\n{advice}")

    def _called(self, place: int) -> str | int:
        name = self.names[place]
        is_clear = name and list(self.names).count(name) == 1 and name != str(place)
        return name if is_clear else place

    def _mending(self, faults: Mapping[int, str], head: Head) -> str:
        """The options under which the first column that could be the id is, and the rest go."""
        options, dropped = [], list(faults)
        first = next((place for place in dropped[:20] if _could_name(head(place))), None)
        if self.id_place is None and first is not None:
            options.append(f"id_column={self._called(first)!r}")
            dropped.remove(first)
        kept = [self._called(place) for place in self.features if place not in faults]
        if self.selection.columns is not None or len(kept) < len(dropped) > 20:
            return ", ".join([*options, f"columns={kept!r}"])
        if dropped:
            options.append(
                f"exclude={[*(self.selection.exclude or ()), *map(self._called, dropped)]!r}"
            )
        return ", ".join(options)


def _could_name(values: np.ndarray) -> bool:
    has_gaps = values.dtype.kind == "f" and np.isnan(values).any()
    return not has_gaps and len(set(values.tolist())) == len(values)


def _are_ids(values: np.ndarray) -> bool:
    is_whole = values.dtype.kind == "f" and (values == np.round(values)).all()
    return bool(is_whole and len(np.unique(values)) == len(values) >= _FEWEST_IDS)
