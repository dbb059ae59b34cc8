"""A value for each row, left in blocks, so that the caller holds none until it needs them all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bigspectral.blocks.engine import HERE, Engine
from bigspectral.blocks.exchange import shuffle
from bigspectral.blocks.records import Values
from bigspectral.blocks.refs import Blocks, Held
from bigspectral.blocks.scratch import spans
from bigspectral.numerics.groups import sort_by_group

#: A NumPy array, or a `PerRow` that stands for one.
type RowValues = Any


@dataclass(frozen=True, eq=False)
class PerRow(NDArrayOperatorsMixin):
    """The blocks end to end. It is loaded on first use as an array, except by a slice."""

    blocks: Blocks[Values]
    bounds: np.ndarray

    @cached_property
    def whole(self) -> np.ndarray:
        return self.load(HERE)

    def load(self, engine: Engine) -> np.ndarray:
        whole, parts = np.empty(0), engine.stream(array_of, self.blocks)
        for part, (start, stop) in zip(parts, pairwise(self.bounds), strict=True):
            whole = whole if len(whole) else np.empty((len(self), *part.shape[1:]), part.dtype)
            whole[start:stop] = part
        return whole

    @cached_property
    def _part(self) -> Callable[[int], np.ndarray]:
        """Slices come in order, so the last block is kept."""
        blocks = self.blocks
        return lru_cache(1)(lambda number: blocks[number].load().x)

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice) or rows.step or "whole" in vars(self):
            return self.whole[rows]
        parts = list(spans(self.bounds.tolist(), *rows.indices(len(self))[:2])) or [(0, 0, 0)]
        return np.concatenate([self._part(number)[lo:hi] for number, lo, hi in parts])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.whole, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(
            *(x.whole if isinstance(x, PerRow) else x for x in inputs), **options
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.whole, name)


def array_of(values: Values) -> np.ndarray:
    return values.x


def loaded(engine: Engine, value: Any, below: float = np.inf) -> Any:
    """A record with an array for each `PerRow` in it that is shorter than `below`."""
    if isinstance(value, PerRow):
        return value.load(engine) if len(value) < below else value
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: loaded(engine, getattr(value, f.name), below) for f in fields(value)}
        )
    return value


def in_blocks(values: RowValues, bounds: np.ndarray) -> Blocks[Values]:
    """A `PerRow` must have these bounds already."""
    if isinstance(values, PerRow):
        return values.blocks
    return [Held(Values(values[start:stop])) for start, stop in pairwise(bounds)]


def look_up(numbers: Values, table: np.ndarray) -> Values:
    return Values(table[numbers.x])


@dataclass(frozen=True)
class _Placed(Values):
    #: Each row's place in the block that it goes to.
    places: np.ndarray


@dataclass(frozen=True)
class _Sorted(_Placed):
    #: Where the rows for each of those blocks start.
    cuts: np.ndarray


def send_rows(
    engine: Engine, values: Iterable, numbers: Blocks[Values], n_rows: int, size: int, fill: float
) -> PerRow:
    """Each row of the values at the place that `numbers` has for it, in blocks of `size` rows.

    Places that get no row are filled.
    """
    bounds = np.append(np.arange(0, n_rows, size), n_rows)
    sorted_rows = engine.map(_sort_by_target, values, numbers, size=size, count=len(bounds) - 1)
    pieces = shuffle(engine, sorted_rows, _Placed)
    return PerRow(engine.map(_fill_places, pieces, np.diff(bounds).tolist(), fill=fill), bounds)


def _sort_by_target(values: Values, numbers: Values, size: int, count: int) -> _Sorted:
    targets, places = np.divmod(numbers.x, size)
    order, cuts = sort_by_group(targets, count)
    return _Sorted(values.x.take(order, axis=0), places[order], cuts)


def _fill_places(pieces: Iterable[_Placed], size: int, fill: float) -> Values:
    rows = np.empty(0)
    for piece in pieces:
        if not len(rows):
            rows = np.full((size, *piece.x.shape[1:]), fill, piece.x.dtype)
        rows[piece.places] = piece.x
    return Values(rows)
