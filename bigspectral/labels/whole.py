"""Cuts a whole graph in memory: deals with components and strays, and searches the rest."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from bigspectral.blocks import Block
from bigspectral.graph.blocked import entry_rows, size_of, volumes
from bigspectral.labels.count import Count, choose_count, has_clear_split
from bigspectral.labels.dendrogram import merged, renumber
from bigspectral.labels.objective import Objective
from bigspectral.labels.search import Facts, Search

# Components that the search takes on, beyond twice the clusters; smaller ones count as strays.
_MOST_COMPONENTS = 500
# However many its rows, a component with under this share of a mean cluster is a stray too.
_SPECK = 0.002
# Density scales an edge by at most this factor, either way.
_DENSITY_RANGE = 4.0
# An edge is far if one end's radius is this many times the other's.
_FAR = 3.0


@dataclass(frozen=True)
class Request:
    """A count, or None to choose one up to `max_clusters`."""

    n_clusters: int | None
    max_clusters: int
    facts: Facts


@dataclass(frozen=True)
class Cut:
    """A label per node, and the objective to refine under; None if nothing was searched."""

    labels: np.ndarray
    objective: Objective | None
    count: Count | None


def largest_stray(n_neighbors: int, n_rows: float, n_clusters: int | None) -> int:
    """The most rows that a component can have and still be no cluster of its own."""
    return max(n_neighbors, int(_SPECK * n_rows / max(n_clusters or 0, 4)))


def cut_whole(graph: Block, request: Request, rng: np.random.Generator) -> Cut:
    """`graph` has no self-loops. Per node it has positive `rows` and `mass`, and `log_radius`
    unless it is a network.
    """
    facts = request.facts
    priced = graph if facts.is_network else _priced(graph, facts.stray_size)
    component = _components(priced)
    rows = np.bincount(component, graph["rows"])
    rank = np.argsort(np.argsort(-rows, kind="stable")).astype(np.int32)[component]
    wanted, most = request.n_clusters, request.n_clusters or request.max_clusters
    stray_size = largest_stray(facts.stray_size, rows.sum(), wanted)
    if rows[rows <= stray_size].sum() > rows.sum() / 2:
        # Where small components are the rule, they are the clusters.
        stray_size = int(rows.max() > 1)
    n_searched = min(int(np.count_nonzero(rows > stray_size)), 2 * most + _MOST_COMPONENTS)
    # Strays are searched too if the clusters outnumber the other nodes.
    n_searched = max(n_searched, int(np.bincount(rank).cumsum().searchsorted(wanted or 1)) + 1)
    searched = rank < n_searched
    main = priced if searched.all() else subgraph(priced, searched)
    search = Search(main, replace(facts, stray_size=stray_size), rng)

    count = objective = None
    n_strays, strays_stand_alone = len(rows) - n_searched, False
    if wanted is None:
        count = choose_count(search, most)
        wanted = count.n_clusters
    elif n_strays and _leaves_room(search, wanted - n_strays):
        wanted, strays_stand_alone = wanted - n_strays, True
    if wanted in (1, n_searched):
        found = np.minimum(rank[searched], np.int32(wanted - 1))
    else:
        found, objective = search.run(wanted)
    if strays_stand_alone or not n_strays:
        labels = rank + np.int32(wanted - n_searched)
        labels[searched] = found
        return Cut(labels, objective, count)
    # Components too many to search are dealt out in turn.
    defaults = np.where(rows[component] > stray_size, rank % wanted, _loosest(main, found))
    return Cut(spread(graph, searched, found, defaults), objective, count)


def _leaves_room(search: Search, count: int) -> bool:
    """Whether the graph has just `count` clusters, so that any further ones go to strays."""
    if count == search.tree.n_roots:
        return not has_clear_split(search)
    return count > search.tree.n_roots and search.shows_clearly(count)


def subgraph(graph: Block, kept: np.ndarray) -> Block:
    """The graph among the kept nodes, without self-loops or zero weights."""
    numbers = renumber(np.where(kept, np.arange(len(kept), dtype=np.int32), np.int32(-1)))
    per_node = {key: graph[key][kept] for key in ("rows", "log_radius") if key in graph}
    return merged(graph, numbers) | per_node


def spread(
    graph: Block, known: np.ndarray, labels: np.ndarray, default: np.ndarray | int
) -> np.ndarray:
    """The labels of the known nodes; any other takes that of its heaviest edge to one of them."""
    spread_labels = np.full(size_of(graph), default, np.int32)
    spread_labels[known] = labels
    ties = np.flatnonzero(~entry_rows(graph, known) & known.take(graph["indices"]))
    ties = ties[np.argsort(graph["weights"][ties], kind="stable")]
    spread_labels[entry_rows(graph)[ties]] = spread_labels[graph["indices"][ties]]
    return spread_labels


def _components(graph: Block) -> np.ndarray:
    n = size_of(graph)
    matrix = csr_array(
        (graph["weights"], graph["indices"], graph["indptr"].astype(np.int32)), (n, n)
    )
    # No entry repeats, and order does not matter here, so spare SciPy its sorting.
    matrix.has_canonical_format = True
    # In a symmetric graph the strong components are the same, and need no transpose.
    return connected_components(matrix, connection="strong")[1]


def _priced(graph: Block, stray_size: int) -> Block:
    """The graph in which an edge costs more where both of its ends lie densely.

    Far outliers, alone or in small groups, lose their edges to the rest and so become strays.
    """
    log_density = (np.median(graph["log_radius"]) - graph["log_radius"]).astype(np.float32)
    here, there = entry_rows(graph, log_density), log_density.take(graph["indices"])
    limit = np.float32(np.log(_DENSITY_RANGE))
    weights = graph["weights"] * np.exp(np.minimum(here, there).clip(-limit, limit))
    is_far = np.abs(here - there) > np.log(_FAR)
    if not is_far.any():
        return graph | {"weights": weights}
    everything = np.ones(size_of(graph), np.bool_)
    piece = _components(subgraph(graph | {"weights": weights * ~is_far}, everything))
    is_small = (np.bincount(piece, graph["rows"]) <= stray_size)[piece]
    sparser = np.where(here < there, entry_rows(graph), graph["indices"])
    return subgraph(graph | {"weights": weights * ~(is_far & is_small[sparser])}, everything)


def _loosest(graph: Block, labels: np.ndarray) -> int:
    """The cluster with the most barely attached rows, and so the likeliest to have lost some."""
    degrees = volumes(graph) / graph["rows"]
    is_loose = (degrees > 0) & (degrees <= np.quantile(degrees, 0.1))
    # The largest cluster takes a tie.
    return int(np.bincount(labels, graph["rows"] * (is_loose + 1e-9)).argmax())
