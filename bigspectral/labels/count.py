"""Chooses the number of clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigspectral.blocks import Block
from bigspectral.labels.dendrogram import link, merged
from bigspectral.labels.search import Search
from bigspectral.multilevel.graph import entry_rows, size_of, volumes

# Under this evidence the best clusters are no more than chance clumps.
_LEAST_EVIDENCE = 0.33
# Communities that lose this share of their weight leak too much to show any contrast.
_LEAKY = 0.1
_N_CANDIDATES = 5
# A count with this share of the best evidence is about as good.
_CLOSE = 0.8


@dataclass(frozen=True)
class Count:
    """The choice, the best counts as {"n_clusters", "evidence"}, and what the user should know."""

    n_clusters: int
    candidates: list[dict[str, Any]]
    notes: list[str]


def choose_count(search: Search, limit: int, is_network: bool) -> Count:
    """The count with the most evidence, up to the limit; 1 if the graph shows no clusters."""
    scores, least = search.natural.candidates(), _LEAST_EVIDENCE
    if is_network and (communities := _communities(search, limit)):
        scores, least = communities
    ranked = sorted(scores, key=lambda count: -scores[count])
    notes = []
    if ranked[0] < 2 or scores[ranked[0]] < least:
        ranked = [1, *(count for count in ranked if count > 1)]
        scores[1] = least
        notes.append(
            "The data show no cluster structure, so all rows are in one cluster. "
            "Give n_clusters to split them anyway."
        )
    elif ranked[0] >= limit:
        notes.append(
            f"The count reached max_clusters={limit}; the data show about {ranked[0]} clusters."
        )
        scores[limit] = scores[ranked[0]]
        ranked = [limit, *(count for count in ranked if count != limit)]
    listed = [count for count in ranked if count <= limit][:_N_CANDIDATES]
    return Count(ranked[0], [{"n_clusters": k, "evidence": scores[k]} for k in listed], notes)


def has_clear_split(search: Search, n_components: int, is_network: bool) -> bool:
    """Whether the graph shows clearly more clusters than it has components."""
    count = choose_count(search, size_of(search.graph) + 1, is_network)
    evidence = {row["n_clusters"]: row["evidence"] for row in count.candidates}
    whole = search.natural.own[search.tree.roots()].sum() / search.total
    return count.n_clusters > n_components and whole < _CLOSE * evidence[count.n_clusters]


def _communities(search: Search, limit: int) -> tuple[dict[int, float], float] | None:
    """Modularity by count, and what a random network would reach; None if borders are thin."""
    graph, volume = search.graph, search.mean_degree * search.total
    if not 0 < (count := min(max(limit, search.tree.n_roots), size_of(graph) // 4)):
        return None
    parts = search.cycle(search.tree, search.start(search.tree, count), search.even_objective(_LEAKY))
    tree = link(merged(graph, parts.labels))
    shares = tree.sizes / search.total
    order = np.argsort(-tree.scores, kind="stable")
    leaks = (parts.cuts.sum() - 2 * np.cumsum(np.r_[0, tree.links[order]])) / volume
    joined = 2 * np.cumsum(np.r_[0, shares[tree.children[order]].prod(axis=1)])
    modularity = 1 - leaks - np.square(shares[:count]).sum() - joined
    if leaks[modularity.argmax()] < _LEAKY:
        return None
    return {count - step: float(q) for step, q in enumerate(modularity)}, _chance_modularity(graph)


def _chance_modularity(graph: Block) -> float:
    """About ⟨√d⟩ / ⟨d⟩, the modularity that a random network with these degrees has."""
    squares = np.bincount(entry_rows(graph), np.square(graph["weights"], dtype=np.float64))
    return float(np.sqrt(squares).sum() / volumes(graph).sum())
