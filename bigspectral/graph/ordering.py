"""Puts the rows of a given graph in locality order, from a few strong links per row."""

import numpy as np

from bigspectral.blocks import Engine
from bigspectral.graph.blocked import Graph
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.numerics.groups import find_root, number_trees, ranges
from bigspectral.numerics.kernels import njit

#: Links kept per row.
LINKS = 4
# Each round lets groups grow this many times larger.
_GROWTH = 6
# In a small world this many steps from a hub reach a tenth of the rows, or else the second.
_STEPS, _REACHED = 10, 50_000


def is_small_world(engine: Engine, graph: Graph, hub: int) -> bool:
    """Whether the rows within a few steps multiply as in no space, so that no order is local."""
    is_reached, rim = np.zeros(graph.n_rows, bool), np.array([hub])
    for _ in range(_STEPS):
        is_reached[rim] = True
        parts = np.split(rim, np.searchsorted(rim, graph.bounds[1:-1]))
        rim = np.concatenate(engine.collect(_neighbors, graph.blocks, graph.starts, parts))
        if len(rim := np.flatnonzero(np.bincount(rim[~is_reached[rim]]))) > _REACHED:
            return True
        if is_reached.sum() + len(rim) > graph.n_rows / 10:
            return True
    return False


def _neighbors(block: GraphBlock, start: int, rows: np.ndarray) -> np.ndarray:
    firsts = block.indptr[rows - start]
    sizes = block.indptr[rows - start + 1] - firsts
    entries = ranges(firsts, sizes)
    return block.global_columns(start, entries)


def strongest_links(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, start: int
) -> np.ndarray:
    """The columns of each CSR row's heaviest entries, heaviest first, padded with −1."""
    links = np.full((len(indptr) - 1, LINKS), -1, np.int32)
    csr = Csr(
        indptr.astype(np.int64),
        indices.astype(np.int32, copy=False),
        weights.astype(np.float32, copy=False),
    )
    _strongest(csr, start, links, np.empty(LINKS, np.float32))
    return links


@njit(nogil=True, cache=True)
def _strongest(csr: Csr, start: int, links: np.ndarray, best: np.ndarray) -> None:
    indptr, indices, weights = csr
    for row in range(len(links)):
        for place in range(LINKS):
            best[place] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            if weights[entry] > best[LINKS - 1] and indices[entry] != start + row:
                place = LINKS - 1
                while place > 0 and best[place - 1] < weights[entry]:
                    best[place], links[row, place] = best[place - 1], links[row, place - 1]
                    place -= 1
                best[place], links[row, place] = weights[entry], indices[entry]


def locality_order(links: np.ndarray) -> np.ndarray:
    """The leaf order of a tree that merges linked groups of about equal size, round by round.

    Each round renumbers its groups and drops the links inside them, so later rounds are cheap.
    """
    n = len(links)
    tails, heads = np.tile(np.arange(n, dtype=np.int32), links.shape[1]), links.T.flatten()
    rounds = []
    while len(tails) and n > 1:
        groups = np.arange(n, dtype=np.int32)
        count, n_links = _merge_round(tails, heads, groups, np.ones(n, np.int32))
        if count == n:
            break
        rounds.append(groups)
        # A sample of the links is enough to tell which large groups touch.
        step = 1 + n_links // (4 * LINKS * count)
        n, tails, heads = count, tails[:n_links:step].copy(), heads[:n_links:step].copy()
    ranks = np.arange(n, dtype=np.int32)
    for groups in reversed(rounds):
        keys = ranks[groups].astype(np.int64) << 32 | np.arange(len(groups))
        keys.sort()
        ranks = invert(keys.astype(np.int32))
    return invert(ranks)


def invert(order: np.ndarray) -> np.ndarray:
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places


@njit(nogil=True, cache=True)
def _merge_round(
    tails: np.ndarray, heads: np.ndarray, groups: np.ndarray, sizes: np.ndarray
) -> tuple[int, int]:
    for link in range(len(tails)):
        a, b = tails[link], heads[link]
        if b >= 0:
            a, b = find_root(groups, a), find_root(groups, b)
            # A lone row may always join, or the leaves of a hub would need a round each.
            if a != b and (sizes[a] + sizes[b] <= _GROWTH or min(sizes[a], sizes[b]) == 1):
                groups[max(a, b)] = min(a, b)
                sizes[min(a, b)] = sizes[a] + sizes[b]
    count, kept = number_trees(groups), 0
    for link in range(len(tails)):
        if heads[link] >= 0 and groups[tails[link]] != groups[heads[link]]:
            tails[kept], heads[kept] = groups[tails[link]], groups[heads[link]]
            kept += 1
    return count, kept
