"""Moves rows between blocks: by row number (`fetch`) or by contiguous range (`slices`)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigspectral.blocks.engine import Engine
from bigspectral.blocks.refs import Block, Blocks, Derived, Exchange


@dataclass(frozen=True, eq=False)
class Wanted(Derived):
    """Rows that each block needs from others.

    Each of `blocks` has `halo`, the ascending global numbers of the rows it needs. `cuts[t, s]`
    is where the rows of source s start in the halo of target t, and `bounds[s]` is the first
    row of source s.
    """

    blocks: Blocks
    bounds: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(cls, engine: Engine, blocks: Blocks, bounds: np.ndarray) -> "Wanted":
        return cls(blocks, bounds, np.array(engine.collect(locate_halo, blocks, bounds=bounds)))

    def derive(self, engine: Engine) -> Blocks:
        """The send lists: per source, the `rows` of it that each target wants, end to end."""
        requests = slices(self.blocks, ["halo"], self.cuts)
        return engine.map(_list_sends, requests, self.bounds[:-1].tolist())


def locate_halo(block: Block, bounds: np.ndarray) -> np.ndarray:
    """One block's row of `Wanted.cuts`."""
    return np.searchsorted(block["halo"], bounds.astype(block["halo"].dtype))


def _list_sends(requests: Iterable[Block], start: int) -> Block:
    return {"rows": joined(requests)["halo"] - start}


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return array.take(rows, axis=0, mode="clip")


def fetch(values: Blocks, key: str, wanted: Wanted, take: Callable = _take) -> Iterable:
    """Per target, the pieces that end to end are `key` at the rows of its halo."""
    if not wanted.cuts.any():
        return [()] * len(wanted.cuts)
    counts = np.diff(wanted.cuts).T
    cuts = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    send = partial(_send_rows, key=key, take=take)
    sources = [block.only(key) for block in values], wanted
    return Exchange(send, sources, cuts, counts > 0, is_light=True)


def _send_rows(values: Block, sends: Block, span: slice, key: str, take: Callable) -> np.ndarray:
    return take(values[key], sends["rows"][span])


def with_halo(own: np.ndarray, pieces: Iterable[np.ndarray], n_halo: int) -> np.ndarray:
    """A new array of a block's own rows followed by its fetched halo."""
    whole = np.empty((len(own) + n_halo, *own.shape[1:]), own.dtype)
    whole[: (filled := len(own))] = own
    for piece in pieces:
        whole[filled : (filled := filled + len(piece))] = piece
    return whole


def slices(
    sources: Blocks, keys: Sequence[str], cuts: np.ndarray, receive: Callable = iter
) -> Exchange:
    """The shuffle: target t gets rows `cuts[s, t]` to `cuts[s, t + 1]` of each source s.

    Every target gets at least one piece, so that it learns the arrays' types.
    """
    is_sent = np.diff(cuts) > 0
    unserved = np.flatnonzero(~is_sent.any(axis=0))
    is_sent[unserved * len(sources) // is_sent.shape[1], unserved] = True
    columns = ([source.only(*keys) for source in sources],)
    return Exchange(partial(_send_slice, keys=keys), columns, cuts, is_sent, receive)


def recut(sources: Blocks, key: str, bounds: np.ndarray, new_bounds: np.ndarray) -> Exchange:
    """The same rows of `key` in blocks that have other bounds."""
    cuts = np.clip(new_bounds - bounds[:-1, None], 0, np.diff(bounds)[:, None])
    return slices(sources, [key], cuts, joined)


def _send_slice(source: Block, span: slice, keys: Sequence[str]) -> Block:
    # A copy leaves a spilled source unmapped, and lets a worker free it.
    return {key: source[key][span].copy() for key in keys}


def joined(pieces: Iterable[Block]) -> Block:
    """Blocks end to end."""
    parts = list(pieces)
    if len(parts) == 1:
        return dict(parts[0])
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def take_rows(
    engine: Engine, values: Blocks, key: str, bounds: np.ndarray, numbers: Iterable
) -> Blocks:
    """For each array of global row numbers, a block of `key` at those rows. Row −1 is NaN."""
    requests = engine.map(_request, numbers)
    pieces = fetch(values, key, Wanted.of(engine, requests, bounds))
    empty = engine.collect(_send_slice, [values[0].only(key)], span=slice(0), keys=[key])[0]
    return engine.map(_place_rows, requests, pieces, empty=empty)


def _request(numbers: np.ndarray) -> Block:
    places = np.argsort(numbers)
    places = places[np.searchsorted(numbers[places], 0) :]
    return {"halo": numbers[places], "places": places, "size": np.array(len(numbers))}


def _place_rows(request: Block, pieces: Iterable[np.ndarray], empty: Block) -> Block:
    ((key, like),) = empty.items()
    rows = np.empty((int(request["size"]), *like.shape[1:]), like.dtype)
    if len(request["places"]) < len(rows):
        rows[:] = np.nan
    filled = 0
    for piece in pieces:
        rows[request["places"][filled : (filled := filled + len(piece))]] = piece
    return {key: rows}
