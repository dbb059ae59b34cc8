"""Chooses the number of clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, xlogy

from bigspectral.graph.blocked import size_of, volumes
from bigspectral.labels.dendrogram import link, merged
from bigspectral.labels.objective import Partition, improve
from bigspectral.labels.search import Search

# Under this evidence the best clusters are no more than chance clumps.
_LEAST_EVIDENCE = 0.28
# Communities that lose this share of their weight leak too much to show their contrast.
_LEAKY = 0.07
# Between refinements, merging leaves this share of the communities.
_KEPT = 0.9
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
    if search.facts.is_network:
        scores = _communities(search, limit) or scores
    ranked = sorted(scores, key=lambda count: -scores[count])
    notes = []
    if ranked[0] == 1:
        notes.append(
            "The data show no cluster structure, so all rows are in one cluster. "
            "Give n_clusters to split them anyway."
        )
    elif ranked[0] >= limit:
        notes.append(f"The count reached max_clusters={limit}; the data may hold more.")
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
    graph, facts, tree = search.graph, search.facts, search.tree
    count = min(limit + tree.n_roots, size_of(graph) // 3)
    if count <= tree.n_roots or not len(graph["weights"]):
        return None
    even, objective = link(graph, power=2), search.even_objective(count, _LEAKY)
    parts = search.cycle(even, even.groups(count), objective, regrouping=False)
    # On a contraction, only the edges that are left and the labels of its nodes are described.
    degrees, volume = volumes(graph), facts.mean_degree * search.total
    edges = facts.edges_per_row * degrees.sum() / volume
    nodes = size_of(graph) / graph["rows"].sum()
    saved, leaks = {1: 0.0}, {}
    while True:
        shares, leak = parts.sizes / search.total, max(parts.cuts.sum(), 0) / volume
        leaks[1 - leak - shares @ shares] = leak
        per_edge = _nats_per_edge(np.bincount(parts.labels, degrees), parts.cuts)
        saved[count] = float(edges * per_edge - nodes * entr(shares).sum())
        if count <= max(tree.n_roots, 2):
            return saved if leaks[max(leaks)] >= _LEAKY else None
        count = max(int(np.ceil(_KEPT * (count - 1))), tree.n_roots)
        labels = link(merged(graph, parts.labels)).groups(count)[parts.labels]
        objective = search.even_objective(count, leak)
        parts = improve(graph, Partition.of(graph, labels, count), objective)


def _nats_per_edge(totals: np.ndarray, cuts: np.ndarray) -> float:
    """The gain in likelihood if a share of the edges ends anywhere, and the rest stay at home."""
    shares, leaving = np.maximum(totals / totals.sum(), 1e-12), cuts.clip(0) / totals.sum()
    anywhere = min(leaving.sum() / max(1 - shares @ shares, 1e-12), 1)
    at_home = (shares - leaving) @ np.log((1 - anywhere) / shares + anywhere)
    return float(at_home + xlogy(leaving.sum(), anywhere))
