"""Moves rows between blocks: by row number (`fetch`) or by contiguous range (`slices`)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks.engine import Engine
from bigspectral.blocks.refs import Block, Blocks, Call, LightPieces, Pieces

# Up to this many rows, which only coarse levels of a large graph have, sending the blocks whole
# costs a cluster less than a task for every pair of blocks.
_LIGHT_ROWS = 200_000


@dataclass(frozen=True)
class Wanted:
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


def locate_halo(block: Block, bounds: np.ndarray) -> np.ndarray:
    """One block's row of `Wanted.cuts`."""
    return np.searchsorted(block["halo"], bounds.astype(block["halo"].dtype))


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return array.take(rows, axis=0, mode="clip")


def fetch(values: Blocks, key: str, wanted: Wanted, take: Callable = _take) -> list[Pieces]:
    """Per target, the pieces that end to end are `key` at the rows of its halo."""
    kind = LightPieces if wanted.bounds[-1] <= _LIGHT_ROWS else Pieces
    sources, targets = [v.only(key) for v in values], [b.only("halo") for b in wanted.blocks]
    return [
        kind(
            Call(_send_halo, sources[s], target, key, slice(*cuts[s : s + 2]), first, take=take)
            for s, first in enumerate(wanted.bounds[:-1].tolist())
            if cuts[s + 1] > cuts[s]
        )
        for target, cuts in zip(targets, wanted.cuts.tolist(), strict=True)
    ]


def _send_halo(
    values: Block, target: Block, key: str, span: slice, first: int, take: Callable
) -> np.ndarray:
    return take(values[key], target["halo"][span] - first)


def with_halo(own: np.ndarray, pieces: Iterable[np.ndarray], n_halo: int) -> np.ndarray:
    """A new array of a block's own rows followed by its fetched halo."""
    whole = np.empty((len(own) + n_halo, *own.shape[1:]), own.dtype)
    whole[: (filled := len(own))] = own
    for piece in pieces:
        whole[filled : (filled := filled + len(piece))] = piece
    return whole


def slices(sources: Blocks, keys: Sequence[str], cuts: np.ndarray) -> list[Pieces]:
    """The shuffle: target t gets rows `cuts[s, t]` to `cuts[s, t + 1]` of each source s.

    Every target gets at least one piece, so that it learns the arrays' types.
    """
    return [
        Pieces(
            Call(_send_slice, source, keys, int(cuts[s, t]), int(cuts[s, t + 1]))
            for s, source in enumerate(sources)
            if s == 0 or cuts[s, t + 1] > cuts[s, t]
        )
        for t in range(cuts.shape[1] - 1)
    ]


def _send_slice(source: Block, keys: Sequence[str], lo: int, hi: int) -> Block:
    # A copy leaves a spilled source unmapped, and lets a worker free it.
    return {key: source[key][lo:hi].copy() for key in keys}


def joined(pieces: Iterable[Block]) -> Block:
    """Blocks end to end."""
    parts = list(pieces)
    if len(parts) == 1:
        return dict(parts[0])
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def take_rows(
    engine: Engine, values: Blocks, key: str, bounds: np.ndarray, numbers: Iterable[np.ndarray]
) -> Blocks:
    """For each array of global row numbers, a block of `key` at those rows. Row −1 is NaN."""
    requests = engine.map(_request, numbers)
    pieces = fetch(values, key, Wanted.of(engine, requests, bounds))
    return engine.map(
        _place_rows, requests, pieces, [Call(_send_slice, values[0], [key], 0, 0)] * len(requests)
    )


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
