"""The large step on the graph of groups: deal out a few clusters anew."""

from typing import NamedTuple

import numpy as np

from bigspectral.labels.borders import Densities
from bigspectral.labels.criterion import (
    Criterion,
    Partition,
    border_cost,
    negentropy,
    size_cost,
    valley,
)
from bigspectral.labels.moves import Moves, move_nodes
from bigspectral.labels.small_graph import SmallGraph, entries_of
from bigspectral.numerics.groups import one_if
from bigspectral.numerics.kernels import njit

# Growth takes the most strongly pulled of this many nodes on the frontier, to stay linear.
_SHORTLIST = 48

# As NumPy scalars, since numba compiles a kernel once more for each literal argument.
_BEFORE, _AFTER = np.False_, np.True_

#: For kernels that only others call. Wrappers for their many arrays would be most of the compiling.
_inner = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


class Trial(NamedTuple):
    """Working arrays for one attempt, which involves at most three clusters."""

    #: Each cluster's first node, and each node's next, or −1.
    first: np.ndarray
    following: np.ndarray
    #: The nodes involved, and their labels before.
    nodes: np.ndarray
    before: np.ndarray
    #: Per entry, its share of the degree of the node that it leads to.
    shares: np.ndarray
    #: Per node, how strongly each growing cluster pulls it; and room for a list of nodes.
    attraction: np.ndarray
    frontier: np.ndarray
    #: Per cluster: its ties to those involved, and the change in its squared tie.
    ties: np.ndarray
    shifts: np.ndarray
    #: Per cluster involved, the sums of the log densities inside it and along its border.
    densities: np.ndarray
    #: Per growing cluster, the factor on its pull.
    appetites: np.ndarray

    @classmethod
    def of(cls, graph: SmallGraph, partition: Partition) -> Trial:
        n, count, labels = graph.n_nodes, len(partition.sizes), partition.labels
        first, following = np.full(count, -1, np.int32), np.empty(n, np.int32)
        _enlist(first, following, labels, np.arange(n, dtype=np.int32))
        nodes, before, frontier = np.empty((3, n), np.int32)
        shares = graph.weights / (graph.degrees() + 1e-30)[graph.indices]
        per_cluster = np.zeros((count, 3)), np.zeros(count), np.zeros((2, 3)), np.zeros(3)
        return cls(
            first, following, nodes, before, shares, np.zeros((n, 3)), frontier, *per_cluster
        )


class State(NamedTuple):
    """A partition under search."""

    graph: SmallGraph
    densities: Densities
    partition: Partition
    trial: Trial
    moves: Moves


@njit(nogil=True, cache=True, no_cfunc_wrapper=True)
def _enlist(
    first: np.ndarray, following: np.ndarray, labels: np.ndarray, nodes: np.ndarray
) -> None:
    for node in nodes:
        following[node], first[labels[node]] = first[labels[node]], node


@_inner
def _involve(trial: Trial, cluster: int, size: int) -> int:
    """Add a cluster's nodes to the `size` that are involved."""
    node = trial.first[cluster]
    while node >= 0:
        trial.nodes[size], trial.before[size] = node, cluster
        node, size = trial.following[node], size + 1
    return size


@_inner
def _measure(
    state: State, criterion: Criterion, nodes: np.ndarray, chosen: np.ndarray, is_after: bool
) -> tuple[float, float, int]:
    """The border costs of the chosen clusters and their neighbours, and Σ p log p of the chosen.

    Call it before a change and after. It sets the chosen clusters' sizes and cuts, lists all the
    clusters in `moves.touched`, and leaves the changes of their squared ties in `trial.shifts`.
    """
    indptr, indices, weights, masses = state.graph
    labels, sizes, cuts, squares = state.partition
    node_densities, entry_densities = state.densities
    ties, shifts = state.trial.ties, state.trial.shifts
    marks, touched = state.moves.pulls, state.moves.touched
    inner, outer, crossing = (
        state.trial.densities[0],
        state.trial.densities[1],
        state.trial.frontier,
    )
    n_touched = len(chosen)
    for slot, cluster in enumerate(chosen):
        inner[slot] = outer[slot] = 0.0
        marks[cluster], touched[slot], sizes[cluster], cuts[cluster] = slot + 1, cluster, 0, 0
    for node in nodes:
        own = labels[node]
        slot = int(marks[own]) - 1
        sizes[own] += masses[node]
        inner[slot] += masses[node] * node_densities[node]
        # Listing the edges that leave keeps a branch that cannot be predicted out of the loop.
        n_crossing = np.uint64(0)
        for entry in entries_of(indptr, node):
            crossing[n_crossing] = entry
            n_crossing += np.uint64(labels[np.uint32(indices[entry])] != own)
        for place in range(n_crossing):
            leaving = np.uint32(crossing[place])
            cluster = np.uint32(labels[np.uint32(indices[leaving])])
            if marks[cluster] == 0:
                marks[cluster], touched[n_touched] = -1, cluster
                n_touched += 1
            ties[cluster, slot] += weights[leaving]
            outer[slot] += weights[leaving] * entry_densities[leaving]
    for place in range(0 if is_after else n_touched):
        shifts[touched[place]] = 0
    for place in range(n_touched):
        cluster = touched[place]
        for slot in range(len(chosen)):
            tie, ties[cluster, slot] = ties[cluster, slot], 0.0
            square = tie * tie if is_after else -tie * tie
            cuts[chosen[slot]] += tie
            shifts[chosen[slot]] += square
            shifts[cluster] += square * (place >= len(chosen))
    borders = entropy = 0.0
    for place in range(n_touched):
        cluster = touched[place]
        marks[cluster] = 0
        tie = np.sqrt(max(squares[cluster] + shifts[cluster] * is_after, 0.0))
        borders += border_cost(sizes[cluster], cuts[cluster], tie, criterion)
        if place < len(chosen) and sizes[cluster] > 0:
            entropy += negentropy(sizes[cluster], criterion)
            fall = inner[place] / sizes[cluster] - outer[place] / cuts[cluster]
            borders -= valley(sizes[cluster], cuts[cluster], fall, criterion)
    return borders, entropy, n_touched


@_inner
def _commit(state: State, nodes: np.ndarray, chosen: np.ndarray, n_touched: int) -> None:
    """Keep the change that was last measured."""
    for cluster in state.moves.touched[:n_touched]:
        state.partition.squares[cluster] += state.trial.shifts[cluster]
    for cluster in chosen:
        state.trial.first[cluster] = -1
    _enlist(state.trial.first, state.trial.following, state.partition.labels, nodes)


@_inner
def _grow(state: State, nodes: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> bool:
    """Deal out the nodes along their edges, from random seeds. False if some are out of reach."""
    indptr, indices, weights, masses = state.graph
    labels, sizes, cuts, _ = state.partition
    shares, attraction, frontier = state.trial.shares, state.trial.attraction, state.trial.frontier
    unreached, waiting = -2, -1
    for node in nodes:
        labels[node] = unreached
        attraction[node, 0] = attraction[node, 1] = attraction[node, 2] = 0.0
    # Large clusters pull less, by a power that ranges from none to much.
    evenness, appetite = 1.5 * rng.random() ** 2, state.trial.appetites
    appetite[0] = appetite[1] = appetite[2] = 0.0
    n_waiting = 0
    for step in range(len(nodes)):
        slot = step
        if step < len(chosen):
            node = -1
            while node < 0 or labels[node] >= 0:
                node = nodes[int(rng.random() * len(nodes))]
            sizes[chosen[slot]] = cuts[chosen[slot]] = 0.0
        else:
            if not n_waiting:
                return False
            best, slot = _most_pulled(state.trial, appetite, n_waiting, step % n_waiting)
            node = frontier[best]
        if labels[node] == waiting:
            if step < len(chosen):
                best = 0
                while frontier[best] != node:
                    best += 1
            n_waiting -= 1
            frontier[best] = frontier[n_waiting]
        cluster = labels[node] = chosen[slot]
        sizes[cluster] += masses[node]
        appetite[slot] = max(sizes[cluster], 1e-9) ** -evenness
        cut = cuts[cluster]
        for entry in entries_of(indptr, node):
            other = np.uint32(indices[entry])
            label = labels[other]
            cut += weights[entry] * (1 - 2 * one_if(label == cluster))
            attraction[other, slot] += shares[entry]
            # With no branch, an unreached node starts to wait.
            frontier[np.uint64(n_waiting)], labels[other] = other, label + (label == unreached)
            n_waiting += label == unreached
        cuts[cluster] = cut
    return True


@njit(forceinline=True, _nrt=False)
def _most_pulled(trial: Trial, appetite: np.ndarray, n_waiting: int, place: int) -> tuple[int, int]:
    """Of the waiting nodes after that place: the place of the most pulled, and who pulls it."""
    best, strongest, pulls = 0, -1.0, trial.attraction
    for _ in range(min(n_waiting, _SHORTLIST)):
        place = place + 1 if place + 1 < n_waiting else 0
        node = np.uint32(trial.frontier[np.uint64(place)])
        pull = max(
            pulls[node, 0] * appetite[0], pulls[node, 1] * appetite[1], pulls[node, 2] * appetite[2]
        )
        best, strongest = place if pull > strongest else best, max(pull, strongest)
    slot = 0
    while slot < 2 and pulls[trial.frontier[best], slot] * appetite[slot] != strongest:
        slot += 1
    return best, slot


@_inner
def _settle(state: State, criterion: Criterion, nodes: np.ndarray, chosen: np.ndarray) -> None:
    """Move single nodes among the chosen clusters."""
    for node in nodes:
        state.moves.is_pending[node] = True
    for cluster in chosen:
        state.moves.is_open[cluster] = True
    move_nodes(state.graph, state.partition, criterion, nodes, state.moves)
    for cluster in chosen:
        state.moves.is_open[cluster] = False


@_inner
def _is_connected(state: State, nodes: np.ndarray, n_clusters: int) -> bool:
    """Whether the nodes' clusters are in one piece each."""
    indptr, indices, _, _ = state.graph
    labels, stack, is_unseen = state.partition.labels, state.trial.frontier, state.moves.is_pending
    for node in nodes:
        is_unseen[node] = True
    for start in nodes:
        depth = int(is_unseen[start])
        stack[0], is_unseen[start], n_clusters = start, False, n_clusters - depth
        while depth:
            node, depth = stack[depth - 1], depth - 1
            for other in indices[indptr[node] : indptr[node + 1]]:
                if is_unseen[other] and labels[other] == labels[node]:
                    stack[depth], is_unseen[other], depth = other, False, depth + 1
    return n_clusters >= 0


@_inner
def _neighbor(state: State, nodes: np.ndarray, taken: np.ndarray, rng: np.random.Generator) -> int:
    """A cluster not yet taken that the nodes touch, likely by a heavy edge; −1 if there is none."""
    indptr, indices, weights, _ = state.graph
    labels, found, heaviest = state.partition.labels, -1, 0.0
    for node in nodes:
        for entry in entries_of(indptr, node):
            cluster = labels[np.uint32(indices[entry])]
            if weights[entry] * one_if((cluster != taken[0]) & (cluster != taken[-1])) > heaviest:
                weight = weights[entry] * rng.random() ** 3
                if weight > heaviest:
                    found, heaviest = cluster, weight
    return found


@njit(nogil=True, cache=True, no_cfunc_wrapper=True, error_model="numpy")
def regroup(
    state: State,
    criterion: Criterion,
    attempts: int,
    margin: float,
    rng: np.random.Generator,
) -> None:
    """Deal out two or three of the clusters anew, keeping each change that gains the margin.

    Half the attempts join two neighbours and divide any third cluster.
    """
    trial = state.trial
    labels, sizes, cuts, _ = state.partition
    picks, kept, drift = np.empty(3, np.int32), np.empty((2, 3)), 0.0
    for attempt in range(attempts):
        picks[0] = int(rng.random() * len(sizes))
        size = _involve(trial, picks[0], 0)
        picks[1] = _neighbor(state, trial.nodes[:size], picks[:1], rng)
        if picks[1] < 0:
            continue
        pair, is_exchange = _involve(trial, picks[1], size), attempt % 2 == 0
        if is_exchange:
            picks[2] = int(rng.random() * len(sizes))
        else:
            picks[2] = _neighbor(state, trial.nodes[:pair], picks[:2], rng)
        is_third = picks[2] >= 0 and picks[2] != picks[0] and picks[2] != picks[1]
        chosen = picks[: 2 + is_third]
        nodes = trial.nodes[: _involve(trial, picks[2], pair) if is_third else pair]
        borders, entropy, _ = _measure(state, criterion, nodes, chosen, _BEFORE)
        for slot, cluster in enumerate(chosen):
            kept[0, slot], kept[1, slot] = sizes[cluster], cuts[cluster]
        if is_exchange and is_third and len(nodes) - pair > 1:
            _join(state, nodes[size:pair], picks[1], picks[0])
            is_grown = _grow(state, nodes[pair:], picks[1:], rng)
        else:
            is_grown = _grow(state, nodes, chosen, rng)
        if is_grown:
            _settle(state, criterion, nodes, chosen)
            after, new_entropy, n_touched = _measure(state, criterion, nodes, chosen, _AFTER)
            change = drift + new_entropy - entropy
            rise = after - borders + size_cost(change, criterion) - size_cost(drift, criterion)
            if rise < -margin and _is_connected(state, nodes, len(chosen)):
                _commit(state, nodes, chosen, n_touched)
                drift = change
                continue
        for place, node in enumerate(nodes):
            labels[node] = trial.before[place]
        for slot, cluster in enumerate(chosen):
            sizes[cluster], cuts[cluster] = kept[0, slot], kept[1, slot]


@_inner
def _join(state: State, nodes: np.ndarray, source: int, target: int) -> None:
    """Move the nodes, which are all of the source cluster, to the target."""
    indptr, indices, weights, _ = state.graph
    labels, sizes, cuts, _ = state.partition
    for node in nodes:
        for entry in entries_of(indptr, node):
            cuts[target] -= 2 * weights[entry] * one_if(labels[np.uint32(indices[entry])] == target)
    for node in nodes:
        labels[node] = target
    sizes[target] += sizes[source]
    cuts[target] += cuts[source]
