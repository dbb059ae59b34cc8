"""Chooses the number of clusters, and the other counts worth a look."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.division import Division
from bigspectral.labels.evidence import Evidence

_MOST_LEVELS, _N_CANDIDATES = 8, 5
# A level has the best score of the counts within this factor of it.
_NEARBY = 1.2
# Certain borders may raise the best count by this factor, and by two more.
_REACH = 1.5
# Real borders are sought up to twice the count and this many more.
_AHEAD = 8
# A partition in which so few clusters fail the test is also scored with those borders erased.
_FEW_FAILING = 4
# From this count on, the path adds several clusters at a step.
_MANY = 16


@dataclass(frozen=True)
class Sweep:
    """A path of partitions: the best of them, and whether the scores were still rising."""

    score: float
    labels: np.ndarray
    is_rising: bool


def sweep(division: Division, limit: int) -> Sweep:
    """Follow the path up to `limit` clusters."""
    scores: dict[int, float] = {}
    best, labels, real, reach = -np.inf, division.labels.copy(), 0.0, 0.0
    while True:
        if division.count > 1:
            scores[division.count], real, _, _, margins = evidence = division.evidence()
            options = [(division, evidence)]
            # One cut through a thin cluster must not hide the real borders that came after it.
            if 0 < np.count_nonzero(margins <= 0) <= _FEW_FAILING < division.count <= 2 * _MANY:
                mended = division.relabelled(erase_chance_borders(division))
                options += [(mended, mended.evidence())] if mended.count > 1 else []
            for option, (score, _, is_certain, *_) in options:
                if score > best:
                    best, reach = score, _REACH * option.count + 2
                # Certain borders are all drawn, even where somewhat fewer clusters score better.
                if score == best or (is_certain and option is division and option.count <= reach):
                    labels = option.labels.copy()
        if division.count >= limit or not division.advance(limit):
            break
    late = [score for count, score in scores.items() if count > 0.7 * division.count]
    earlier = [s for count, s in scores.items() if 0.35 < count / division.count <= 0.7]
    is_rising = real > 0.5 and np.mean(late) > np.mean(earlier or [-np.inf])
    is_rising |= labels.max() - len(division.waiting) > 0.3 * limit
    return Sweep(best, labels, bool(is_rising))


def erase_chance_borders(division: Division) -> np.ndarray:
    """The labels once every border that is not real has been erased, the weakest first."""
    while True:
        evidence = division.evidence()
        targets, is_used = np.arange(division.n_clusters), np.zeros(division.n_clusters, bool)
        failing = np.argsort(evidence.margins)[: np.count_nonzero(evidence.margins <= 0)]
        if not len(failing):
            return division.labels
        for cluster, partner in zip(failing, evidence.partners[failing], strict=True):
            if not is_used[cluster] and not is_used[partner]:
                targets[cluster], is_used[[cluster, partner]] = partner, True
        division = division.restarted(renumber(targets[division.labels]))


def real_borders_ahead(division: Division) -> np.ndarray:
    """The labels after dividing further and erasing again. A real border can cost more than a cut
    through a thin cluster, and so come later on the path.
    """
    further = division.restarted(division.labels, len(division.waiting))
    while further.count < 2 * division.count + _AHEAD and len(further.divide(further.stride)):
        pass
    return erase_chance_borders(further)


def settle(division: Division) -> np.ndarray:
    """Erase chance borders, and add the real ones that the path's order or strides missed."""
    best = division.restarted(erase_chance_borders(division))
    if 1 < best.count < _MANY:
        ahead = best.restarted(real_borders_ahead(best))
        if best.count < ahead.count and best.evidence().score < ahead.evidence().score:
            return ahead.labels
    while best.count >= _MANY and best.evidence().is_certain:
        further = best.restarted(best.labels)
        further.divide(further.stride)
        finer = best.restarted(erase_chance_borders(further))
        if finer.count <= best.count or not finer.evidence().is_certain:
            break
        best = finer
    return best.labels


def natural_levels(found: dict[int, Evidence], count: int, others: list[int]) -> list[int]:
    """`count`, the `others`, and the best counts that beat their neighbours with real borders."""
    peaks = [
        k
        for k in sorted(found, key=lambda k: -found[k].score)
        if found[k].real > 0.5
        and not count / _NEARBY < k < count * _NEARBY
        and all(
            found[k].score >= e.score
            for j, e in found.items()
            if 1 / _NEARBY < j / k < _NEARBY or abs(j - k) == 1
        )
    ]
    return sorted(list(dict.fromkeys([count, *others, *peaks]))[:_MOST_LEVELS])


def candidates(found: dict[int, Evidence], count: int, limit: int) -> list[dict[str, Any]]:
    """The chosen count with an evidence of 1, and the runners-up with their share of that."""
    best = max((evidence.score for evidence in found.values()), default=0.0)
    shares = {k: e.real * float(np.exp(e.score - best)) for k, e in found.items() if k <= limit}
    others = sorted(shares.keys() - {count}, key=lambda k: (-shares[k], k))[: _N_CANDIDATES - 1]
    ranked = [(count, 1.0), *((k, shares[k]) for k in others)]
    return [{"n_clusters": k, "evidence": evidence} for k, evidence in ranked]
