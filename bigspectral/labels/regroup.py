"""Large steps on a small graph: dissolve up to three clusters, grow them anew, keep any gain."""

import numpy as np
from numba import njit

from bigspectral.blocks import Block
from bigspectral.labels.objective import Objective, Partition, move_nodes, total_cost


def regroup(
    graph: Block, partition: Partition, objective: Objective, trials: int, rng: np.random.Generator
) -> Partition:
    """The best partition found. Each trial can merge two neighbours and split a third cluster."""
    n, count = len(partition.labels), len(partition.sizes)
    trial = partition.relabelled(partition.labels.copy())
    _regroup(
        (graph["indptr"], graph["indices"], graph["weights"], graph["mass"]),
        (partition.labels, partition.sizes, partition.cuts),
        (trial.labels, trial.sizes, trial.cuts),
        objective,
        (np.zeros(n, np.bool_), np.zeros(count), np.empty(count, np.int32)),
        (np.empty(3, np.int32), np.empty(n, np.int32), np.zeros((n, 3)), np.zeros(3)),
        trials,
        rng,
    )
    return partition


@njit(nogil=True, cache=True, error_model="numpy")
def _regroup(
    graph: tuple,
    best: tuple,
    trial: tuple,
    objective: Objective,
    scratch: tuple,
    growth: tuple,
    trials: int,
    rng: np.random.Generator,
) -> None:
    indptr, indices, weights, mass = graph
    labels, sizes, cuts = trial
    chosen, waiting, pulls, handicaps = growth
    n, count = len(labels), len(sizes)
    lowest = total_cost(sizes, cuts, objective)
    for number in range(trials):
        # Any cluster, one that it touches, and in turn one that this touches or a large one.
        chosen[0] = int(rng.random() * count)
        for part in range(1, 3):
            chosen[part], heaviest = labels[int(rng.random() * n)], 0.0
            for node in range(n if part == 1 or number % 2 else 0):
                if labels[node] == chosen[part - 1]:
                    for entry in range(indptr[node], indptr[node + 1]):
                        other, weight = labels[indices[entry]], weights[entry]
                        if other != labels[node] and other != chosen[0] and weight > heaviest:
                            weight *= rng.random() ** 3
                            if weight > heaviest:
                                chosen[part], heaviest = other, weight
        if chosen[1] == chosen[0]:
            continue
        n_parts = 2 if chosen[2] == chosen[0] or chosen[2] == chosen[1] else 3
        n_waiting = 0
        for node in range(n):
            for part in range(n_parts):
                if labels[node] == chosen[part]:
                    labels[node], waiting[n_waiting], scratch[0][node] = -1, node, True
                    pulls[node, 0] = pulls[node, 1] = pulls[node, 2] = 0.0
                    sizes[chosen[part]] = cuts[chosen[part]] = 0.0
                    n_waiting += 1
        # From random seeds, the node most strongly pulled joins next; large parts pull less.
        evenness = 1.5 * rng.random()
        for step in range(n_waiting):
            place, taker, strongest = int(rng.random() * n_waiting), step, 0.0
            if step >= n_parts:
                taker = 0
                for part in range(1, n_parts):
                    if handicaps[part] < handicaps[taker]:
                        taker = part
                for other in range(n_waiting):
                    for part in range(n_parts):
                        pull = pulls[waiting[other], part]
                        if pull > strongest * handicaps[part]:
                            place, taker, strongest = other, part, pull / handicaps[part]
            node, cluster = waiting[place], chosen[taker]
            n_waiting -= 1
            waiting[place], labels[node] = waiting[n_waiting], cluster
            sizes[cluster] += mass[node]
            handicaps[taker] = sizes[cluster] ** evenness
            for entry in range(indptr[node], indptr[node + 1]):
                other = indices[entry]
                pulls[other, taker] += weights[entry] / mass[other]
                cuts[cluster] += -weights[entry] if labels[other] == cluster else weights[entry]
        move_nodes(graph, trial, objective, scratch)
        cost = total_cost(sizes, cuts, objective)
        source, target = (trial, best) if cost < lowest else (best, trial)
        lowest = min(cost, lowest)
        for node in range(n):
            target[0][node] = source[0][node]
        for cluster in range(count):
            target[1][cluster], target[2][cluster] = source[1][cluster], source[2][cluster]
