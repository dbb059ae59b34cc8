"""Chooses the number of clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr, xlogy

from bigspectral.labels.dendrogram import link, merged
from bigspectral.labels.search import Search
from bigspectral.multilevel.graph import size_of

# Under this evidence the best clusters are no more than chance clumps.
_LEAST_EVIDENCE = 0.33
# A network with less evidence than this, whose communities lose at least `_LEAKY` of their
# weight, may have clusters that leak too much to show any contrast.
_DOUBTFUL, _LEAKY = 0.6, 0.07
# A count with this share of the best evidence is about as good.
_CLOSE = 0.8
# Enough to tell whether there are communities at all.
_FEW_COMMUNITIES = 32
_N_CANDIDATES = 5


@dataclass(frozen=True)
class Count:
    """The choice, the best counts as {"n_clusters", "evidence"}, and what the user should know."""

    n_clusters: int
    candidates: list[dict[str, Any]]
    notes: list[str]


def choose_count(search: Search, limit: int) -> Count:
    """The count with the most evidence, up to the limit; 1 if the graph shows no clusters."""
    scores = search.natural.candidates() | {1: _LEAST_EVIDENCE}
    scores.pop(0, None)
    if search.facts.is_network and max(scores.values()) < _DOUBTFUL:
        scores = _communities(search, limit) or scores
    ranked = sorted(scores, key=lambda count: -scores[count])
    notes = []
    if ranked[0] == 1:
        notes.append(
            "The data show no cluster structure, so all rows are in one cluster. "
            "Give n_clusters to split them anyway."
        )
    elif ranked[0] >= limit:
        notes.append(f"The count reached max_clusters={limit}; the data show {ranked[0]} or so.")
        scores[limit] = scores[ranked[0]]
        ranked = [limit, *(count for count in ranked if count != limit)]
    listed = [count for count in ranked if count <= limit][:_N_CANDIDATES]
    return Count(ranked[0], [{"n_clusters": k, "evidence": scores[k]} for k in listed], notes)


def has_clear_split(search: Search) -> bool:
    """Whether the graph shows clearly more clusters than it has connected components."""
    roots = search.tree.roots()
    best = choose_count(search, len(roots) + _FEW_COMMUNITIES).candidates[0]
    unsplit = search.natural.own[roots].sum() / search.total
    return best["n_clusters"] > len(roots) and unsplit < _CLOSE * best["evidence"]


def _communities(search: Search, limit: int) -> dict[int, float] | None:
    """By count, the nats per row that the communities save in describing the edges, less those
    spent on the labels. None if the borders are thin enough for contrast to judge.
    """
    graph, n_components = search.graph, search.tree.n_roots
    count = min(limit + n_components, size_of(graph) // 3)
    if count <= n_components:
        return None
    parts = search.start(search.tree, count, search.even_objective(count, _LEAKY))
    tree = link(merged(graph, parts.labels))
    order = np.argsort(-tree.scores, kind="stable")
    shares = tree.sizes / search.total

    def along_merges(values: np.ndarray) -> np.ndarray:
        changes = values[count:] - values[tree.children].sum(axis=1)
        return values[:count].sum() + np.cumsum(np.r_[0, changes[order]])

    leak = along_merges(tree.cuts).clip(0) / (search.facts.mean_degree * search.total)
    by_chance = np.minimum(along_merges(shares**2), 1 - 1e-9)
    modularity = 1 - leak - by_chance
    if leak[modularity.argmax()] < _LEAKY:
        return None
    per_edge = rel_entr(1 - leak, by_chance) + rel_entr(leak, 1 - by_chance)
    saved = search.facts.edges_per_row * per_edge * (modularity > 0) + along_merges(
        xlogy(shares, shares)
    )
    return {count - step: float(nats) for step, nats in enumerate(saved)} | {1: 0.0}
