"""Moves rows between blocks: by row number (`fetch`) or by contiguous range (`slices`)."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from bigspectral.blocks.engine import Engine
from bigspectral.blocks.records import Block, Values
from bigspectral.blocks.refs import Blocks, Derived, Exchange


@dataclass(frozen=True)
class Halo(Block):
    #: The ascending global numbers of the rows that a block needs from others.
    halo: np.ndarray


@dataclass(frozen=True)
class _Request(Halo):
    #: Where each of those rows goes, among `size`.
    places: np.ndarray
    size: np.ndarray


@dataclass(frozen=True, eq=False)
class Wanted(Derived):
    """Rows that each block needs from others.

    Each of `blocks` is a `Halo`. `cuts[t, s]` is where the rows of source s start in the halo of
    target t, and `bounds[s]` is the first row of source s.
    """

    blocks: Blocks
    bounds: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(cls, engine: Engine, blocks: Blocks, bounds: np.ndarray) -> Wanted:
        return cls(blocks, bounds, np.array(engine.collect(locate_halo, blocks, bounds=bounds)))

    def derive(self, engine: Engine) -> Blocks:
        """The send lists: per source, the rows of it that each target wants, end to end."""
        requests = replace(slices(self.blocks, Halo, self.cuts), is_light=True, row_bytes=4)
        return engine.map(_list_sends, requests, self.bounds[:-1].tolist())


def locate_halo(block: Halo, bounds: np.ndarray) -> np.ndarray:
    """One block's row of `Wanted.cuts`."""
    return np.searchsorted(block.halo, bounds.astype(block.halo.dtype))


def _list_sends(requests: Iterable[Halo], start: int) -> Values:
    return Values(joined(requests).halo - start)


def fetch(values: Blocks, wanted: Wanted, field: str = "x", row_bytes: float = 4) -> Iterable:
    """Per target, the pieces that end to end are the field at the rows of its halo."""
    if not wanted.cuts.any():
        return [()] * len(wanted.cuts)
    counts = np.diff(wanted.cuts).T
    cuts = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    send = partial(_send_rows, field=field)
    sources = [block.only(field) for block in values], wanted
    return Exchange(send, sources, cuts, counts > 0, is_light=True, row_bytes=row_bytes)


def _send_rows(values: Block, sends: Values, span: slice, field: str) -> np.ndarray:
    return getattr(values, field).take(sends.x[span], axis=0, mode="clip")


def with_halo(own: np.ndarray, pieces: Iterable[np.ndarray], n_halo: int) -> np.ndarray:
    """A new array of a block's own rows followed by its fetched halo."""
    whole = np.empty((len(own) + n_halo, *own.shape[1:]), own.dtype)
    whole[: (filled := len(own))] = own
    for piece in pieces:
        whole[filled : (filled := filled + len(piece))] = piece
    return whole


def slices(
    sources: Blocks, kind: type[Block], cuts: np.ndarray, receive: Callable = iter
) -> Exchange:
    """Target t gets rows `cuts[s, t]` to `cuts[s, t + 1]` of each source s, as a `kind`.

    Every target gets at least one piece, so that it learns the arrays' types.
    """
    is_sent, names = np.diff(cuts) > 0, [field.name for field in fields(kind)]
    unserved = np.flatnonzero(~is_sent.any(axis=0))
    is_sent[unserved * len(sources) // is_sent.shape[1], unserved] = True
    columns = ([source.only(*names) for source in sources],)
    return Exchange(partial(_send_slice, kind=kind, names=names), columns, cuts, is_sent, receive)


def shuffle(engine: Engine, sources: Blocks, kind: type[Block]) -> Exchange:
    """`slices` of sources that each hold their own `cuts`."""
    return slices(sources, kind, np.array(engine.pick(sources, "cuts")))


def recut(sources: Blocks[Values], bounds: np.ndarray, new_bounds: np.ndarray) -> Exchange:
    """The same few rows in blocks that have other bounds."""
    cuts = np.clip(new_bounds - bounds[:-1, None], 0, np.diff(bounds)[:, None])
    return replace(slices(sources, Values, cuts, joined), is_light=True)


def _send_slice[B: Block](source: Block, span: slice, kind: type[B], names: list[str]) -> B:
    # A copy leaves a spilled source unmapped, and lets a worker free it.
    return kind.of_arrays({name: getattr(source, name)[span].copy() for name in names})


def joined[B: Block](pieces: Iterable[B]) -> B:
    """Blocks end to end."""
    first, *others = pieces
    if not others:
        return first
    return first.of_arrays(
        {
            name: np.concatenate([array, *(getattr(other, name) for other in others)])
            for name, array in first.arrays().items()
        }
    )


def take_rows(
    engine: Engine, values: Blocks, bounds: np.ndarray, numbers: Iterable, field: str = "x"
) -> Blocks[Values]:
    """For each array of global row numbers, a block of the field at those rows. Row −1 is NaN."""
    requests = engine.map(_request, numbers)
    (empty,) = engine.collect(_no_rows, [values[0].only(field)], field=field)
    row_bytes = empty.itemsize * math.prod(empty.shape[1:])
    pieces = fetch(values, Wanted.of(engine, requests, bounds), field, row_bytes)
    return engine.map(_place_rows, requests, pieces, empty=empty)


def _no_rows(values: Block, field: str) -> np.ndarray:
    return getattr(values, field)[:0].copy()


def _request(numbers: np.ndarray) -> _Request:
    places = np.argsort(numbers)
    places = places[np.searchsorted(numbers[places], 0) :]
    return _Request(numbers[places], places, np.array(len(numbers)))


def _place_rows(request: _Request, pieces: Iterable[np.ndarray], empty: np.ndarray) -> Values:
    rows = np.empty((int(request.size), *empty.shape[1:]), empty.dtype)
    if len(request.places) < len(rows):
        rows[:] = np.nan
    filled = 0
    for piece in pieces:
        rows[request.places[filled : (filled := filled + len(piece))]] = piece
    return Values(rows)
