"""Cuts a whole graph in memory: deals with its connected components, and searches the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from bigspectral.blocks import Block
from bigspectral.labels.count import Count, choose_count, has_clear_split
from bigspectral.labels.dendrogram import link, merged, renumber
from bigspectral.labels.objective import Objective
from bigspectral.labels.search import Search
from bigspectral.multilevel.graph import entry_rows, size_of, volumes

# Components that the search takes on, beyond twice the clusters; smaller ones count as strays.
_MOST_COMPONENTS = 500
_DENSITY_RANGE, _PRICE_POWER = 4.0, 0.75
_FAR=3.


@dataclass(frozen=True)
class Request:
    """What is asked for, and the facts of the finest level that a coarser one no longer shows."""

    n_clusters: int | None
    max_clusters: int
    #: The most rows that a stray component has.
    stray_size: int
    mean_degree: float
    is_network: bool


@dataclass(frozen=True)
class Cut:
    """A label per node, and the objective to refine under; None if no border crosses an edge."""

    labels: np.ndarray
    objective: Objective | None
    count: Count | None


def cut_whole(graph: Block, request: Request, rng: np.random.Generator) -> Cut:
    """`graph` has no self-loops, and per node positive `rows` and `mass`."""
    given, graph = graph, _priced(graph, request.stray_size)
    tree = link(graph)
    component = tree.groups(0)
    rows = np.bincount(component, graph["rows"])
    rank = np.argsort(np.argsort(-rows, kind="stable")).astype(np.int32)[component]
    n_main, wanted = int(np.count_nonzero(rows > request.stray_size)), request.n_clusters
    stray_size = request.stray_size
    if rows[rows <= stray_size].sum() > rows.sum() / 2:
        # Where small components are the rule, they are the clusters.
        n_main, stray_size = len(rows), 1
    most = wanted or request.max_clusters
    n_searched = min(n_main, 2 * most + _MOST_COMPONENTS)
    # A stray is searched only if the clusters outnumber the other nodes.
    n_searched = max(n_searched, int(np.searchsorted(np.bincount(rank).cumsum(), wanted or 1)) + 1)
    searched = rank < n_searched
    main = graph if searched.all() else subgraph(graph, searched)
    search = Search(
        main, tree if main is graph else link(main), request.mean_degree, stray_size, rng
    )

    count = None
    if wanted is None:
        count = choose_count(search, min(most, size_of(main)), request.is_network)
        wanted = count.n_clusters
    n_strays, n_given = len(rows) - n_searched, 0
    if count is None and wanted == len(rows) > n_searched:
        n_given = 0 if has_clear_split(search, n_searched, request.is_network) else n_strays

    objective, wanted = None, wanted - n_given
    if wanted in (1, n_searched):
        found = np.minimum(rank[searched], np.int32(wanted - 1))
    else:
        found, objective = search.run(wanted)
    labels = rank + np.int32(wanted - n_searched)
    if n_strays and not n_given:
        labels[:] = _loosest(main, found)
    labels[searched] = found
    if n_strays and not n_given:
        # Far outliers still have their edges to the rest.
        ties = given | {"weights": given["weights"] * searched.take(given["indices"])}
        labels = np.where(searched, labels, labels[heaviest_neighbors(ties)])
    return Cut(labels, objective, count)


def _priced(graph: Block, stray_size: int) -> Block:
    """The graph in which an edge costs more where both of its ends lie densely.

    Far outliers, alone or in small groups, lose their edges to the rest and so become strays.
    """
    if "log_radius" not in graph:
        return graph
    log_density = (np.median(graph["log_radius"]) - graph["log_radius"]).astype(np.float32)
    here, there = entry_rows(graph, log_density), log_density.take(graph["indices"])
    limit = np.float32(np.log(_DENSITY_RANGE))
    weights = graph["weights"] * np.exp(_PRICE_POWER * np.minimum(here, there).clip(-limit, limit))
    if (is_far := np.abs(here - there) > np.log(_FAR)).any():
        n = size_of(graph)
        near = csr_array((weights * ~is_far, graph["indices"], graph["indptr"]), (n, n), copy=True)
        near.eliminate_zeros()
        piece = connected_components(near, directed=False)[1]
        is_small = (np.bincount(piece, graph["rows"]) <= stray_size)[piece]
        # Only the sparser end of a far edge can be an outlier.
        sparser = np.where(here < there, entry_rows(graph), graph["indices"])
        weights[is_far & is_small[sparser]] = 0
        return merged(graph | {"weights": weights}, np.arange(n, dtype=np.int32)) | {"rows": graph["rows"]}
    return graph | {"weights": weights}


def subgraph(graph: Block, kept: np.ndarray) -> Block:
    """The graph among the kept nodes, without self-loops."""
    numbers = renumber(np.where(kept, np.arange(len(kept), dtype=np.int32), np.int32(-1)))
    per_node = {key: graph[key][kept] for key in ("rows", "log_radius") if key in graph}
    return merged(graph, numbers) | per_node


def heaviest_neighbors(graph: Block) -> np.ndarray:
    """Per node, the other end of its heaviest edge; itself if it has none."""
    order = np.argsort(graph["weights"], kind="stable")
    neighbors = np.arange(size_of(graph))
    neighbors[entry_rows(graph)[order]] = graph["indices"][order]
    return neighbors


def _loosest(graph: Block, labels: np.ndarray) -> int:
    """The cluster with the most barely attached rows, and so the likeliest to have lost some."""
    looseness = graph["rows"] / np.maximum(
        volumes(graph), np.median(graph["weights"]) if len(graph["weights"]) else 1
    )
    return int(np.bincount(labels, looseness).argmax())
