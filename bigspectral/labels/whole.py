"""Cuts a whole graph in memory: deals with its connected components, and searches the rest."""

from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block
from bigspectral.labels.count import Count, choose_count
from bigspectral.labels.dendrogram import link, merged, renumber
from bigspectral.labels.objective import Objective
from bigspectral.labels.search import Search
from bigspectral.multilevel.graph import entry_rows, size_of, volumes

# Components that the search takes on, beyond twice the clusters; smaller ones count as strays.
_MOST_COMPONENTS = 500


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
    if count is None and 0 < n_strays < wanted != n_searched:
        n_shown = max(
            choose_count(search, size_of(main), request.is_network).n_clusters, n_searched
        )
        n_given = n_strays if n_shown + n_strays == wanted else 0

    objective, wanted = None, wanted - n_given
    if wanted in (1, n_searched):
        found = np.minimum(rank[searched], np.int32(wanted - 1))
    else:
        found, objective = search.run(wanted)
    labels = rank + np.int32(wanted - n_searched)
    if n_strays and not n_given:
        labels[:] = _loosest(main, found)
    labels[searched] = found
    return Cut(labels, objective, count)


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
