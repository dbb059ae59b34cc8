"""Which clusters of a fit continue those of an earlier one, so that they can keep their numbers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from bigspectral.inputs import open_rows
from bigspectral.interpret.membership import choose_rows, labels_of
from bigspectral.interpret.outliers import THRESHOLD
from bigspectral.pipeline.ids import Ids, as_text
from bigspectral.pipeline.model import Model

if TYPE_CHECKING:
    import pandas as pd

# Two clusters are related if each has the first share of its rows in the other, or if one has the
# second share there and the other any row.
_BOTH_WAYS = 0.2
_ONE_WAY = 0.5
# Rows of each model that the other one places: this many, or as many a cluster if that is more.
_PROBES = 30_000
_PROBES_A_CLUSTER = 12
# Rebuilt at a time, which bounds the memory for wide rows.
_BATCH_VALUES = 4_000_000


@dataclass(frozen=True)
class Lineage:
    """The related pairs of an old and a new cluster, those that have most rows in common first."""

    old: np.ndarray
    new: np.ndarray
    #: The share of the old cluster's rows that is in the new one, and the reverse.
    old_shares: np.ndarray
    new_shares: np.ndarray
    #: The number that each old cluster had, and that each new one gets.
    old_numbers: np.ndarray
    numbers: np.ndarray
    #: The first number that no cluster has had yet.
    next_number: int

    def renumber(self, new: Model) -> np.ndarray:
        return renumbered(labels_of(new), self.numbers)

    def table(self) -> pd.DataFrame:
        """A row for each pair, and for each cluster that is in none."""
        import pandas as pd

        is_split = np.bincount(self.old)[self.old] > 1
        is_merged = np.bincount(self.new)[self.new] > 1
        is_split &= ~is_merged | (self.new_shares >= self.old_shares)
        pairs = {
            "old": self.old_numbers[self.old],
            "new": self.numbers[self.new],
            "change": np.select([is_split, is_merged], ["split", "merged"], "continued"),
            "share_of_old": self.old_shares,
            "share_of_new": self.new_shares,
        }
        vanished = {"old": np.delete(self.old_numbers, self.old), "change": "vanished"}
        appeared = {"new": np.delete(self.numbers, self.new), "change": "appeared"}
        table = pd.concat(map(pd.DataFrame, (pairs, vanished, appeared)))
        table = table.astype({"old": "Int64", "new": "Int64"})
        return table.sort_values(["old", "new"], ignore_index=True)


def numbers_of(model: Model) -> np.ndarray:
    """The number under which each cluster was handed out: its own, unless `--like` chose others."""
    report = model.result.report
    return np.array(report.cluster_numbers or range(report.n_clusters), np.int32)


def renumbered(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return np.append(numbers, np.int32(-1))[labels]


def trace(old: Model, new: Model, old_labels: Any = None) -> Lineage:
    if old.result.clustering is None:
        raise ValueError("The old model is an embedding; it has no clusters to continue.")
    old = old.using(memory_limit=new.settings.memory_limit, n_jobs=new.settings.n_jobs)
    numbers = numbers_of(old) if old_labels is None else _numbers_in(old, np.asarray(old_labels))
    next_number = max(old.result.report.next_number, int(numbers.max()) + 1)
    rows = _rows_by_id(old, new)
    if rows is None and _have_same_features(old, new):
        forth, back = _placed(old, new), _placed(new, old)
    else:
        before, after = rows or _rows_by_position(old, new)
        shape = old.result.report.n_clusters, new.result.report.n_clusters
        before, after = labels_of(old)[before], labels_of(new)[after]
        forth, back = _shares(before, after, shape), _shares(after, before, shape[::-1])
    old_sizes, new_sizes = (np.array(model.result.report.cluster_sizes) for model in (old, new))
    return link(forth, back, old_sizes, new_sizes, numbers, next_number)


def _numbers_in(old: Model, given: np.ndarray) -> np.ndarray:
    labels, numbers = labels_of(old), numbers_of(old)
    if given.shape == labels.shape and given.dtype.kind in "iu":
        numbers[labels[labels >= 0]] = given[labels >= 0]
        is_distinct = len(np.unique(numbers[numbers >= 0])) == len(numbers)
        if is_distinct and np.array_equal(renumbered(labels, numbers), given):
            return numbers
    raise ValueError("old_labels must be the old model's labels, under other numbers.")


def link(
    forth: csr_array,
    back: csr_array,
    old_sizes: np.ndarray,
    new_sizes: np.ndarray,
    old_numbers: np.ndarray,
    next_number: int,
) -> Lineage:
    """From the share of each old cluster's rows in each new one, and the reverse."""
    old, new = coo_array(forth.multiply(back.T)).coords
    shares = [
        m[i, j] if len(i) else np.empty(0) for m, i, j in ((forth, old, new), (back, new, old))
    ]
    common = shares[0] * old_sizes[old] + shares[1] * new_sizes[new]
    is_related = (np.minimum(*shares) >= _BOTH_WAYS) | (np.maximum(*shares) >= _ONE_WAY)
    order = np.flatnonzero(is_related)[np.argsort(-common[is_related], kind="stable")]
    numbers, is_taken = np.full(len(new_sizes), -1, np.int32), np.zeros(len(old_sizes), bool)
    for parent, child in zip(old[order].tolist(), new[order].tolist(), strict=True):
        if numbers[child] < 0 and not is_taken[parent]:
            numbers[child], is_taken[parent] = old_numbers[parent], True
    fresh = np.flatnonzero(numbers < 0)
    numbers[fresh] = next_number + np.arange(len(fresh))
    pairs = old[order], new[order], shares[0][order], shares[1][order]
    return Lineage(*pairs, old_numbers, numbers, next_number + len(fresh))


def _shares(own: np.ndarray, other: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Of the rows that have each own label, the share that has each other label."""
    totals, known = np.bincount(own[own >= 0]), (own >= 0) & (other >= 0)
    shares = csr_array((np.ones(known.sum()), (own[known], other[known])), shape=shape)
    shares.data /= totals[np.repeat(np.arange(shape[0]), np.diff(shares.indptr))]
    return shares


def _rows_by_id(old: Model, new: Model) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows of each that have the same id, if that is half the rows of either."""
    first, second = old.result.ids, new.result.ids
    if first is None or second is None:
        return None
    # Each file may count its own rows, and then equal ids need not be the same thing.
    if _is_serial(first) and _is_serial(second) and _have_same_features(old, new):
        return None
    from pandas.util import hash_array

    def keys(ids: Ids) -> np.ndarray:
        if first.are_integers and second.are_integers:
            return np.concatenate([batch.to_numpy() for batch in ids]).astype(np.int64)
        return np.concatenate([hash_array(as_text(batch)) for batch in ids])

    _, before, after = np.intersect1d(keys(first), keys(second), return_indices=True)
    return (before, after) if 2 * len(before) >= min(first.bounds[-1], second.bounds[-1]) else None


def _is_serial(ids: Ids) -> bool:
    rows = np.linspace(0, ids.bounds[-1] - 1, 5).astype(np.int64)
    return any((ids.take(rows).astype(str) == (rows + start).astype(str)).all() for start in (0, 1))


def _rows_by_position(old: Model, new: Model) -> tuple[np.ndarray, np.ndarray]:
    counts = old.result.report.n_rows, new.result.report.n_rows
    are_graphs = old.result.table is None and new.result.table is None
    if (old.result.ids and new.result.ids) or not (are_graphs or counts[0] == counts[1]):
        raise ValueError(
            "The two models cannot be compared: they were not fitted on the same columns, and "
            "under half of their rows have ids in common."
        )
    return np.arange(min(counts)), np.arange(min(counts))


def _have_same_features(old: Model, new: Model) -> bool:
    first, second = old.result.report, new.result.report
    is_named = first.columns and second.columns
    return (
        old.result.table is not None
        and new.result.table is not None
        and first.n_features == second.n_features
        and (not is_named or sorted(first.columns or ()) == sorted(second.columns or ()))
    )


def _placed(source: Model, target: Model) -> csr_array:
    """The share of each cluster of `source` that `target` predicts into each of its own."""
    own, other = source.result.report, target.result.report
    batch = max(1, _BATCH_VALUES // own.n_features)
    labels = labels_of(source)
    probes = choose_rows(labels, max(_PROBES_A_CLUSTER * own.n_clusters, min(_PROBES, 25 * batch)))
    order: slice | list[int] = slice(None)
    if own.columns and other.columns and own.columns != other.columns:
        places = {name: place for place, name in enumerate(own.columns)}
        order = [places[name] for name in other.columns]
    found = []
    for part in np.split(probes, range(batch, len(probes), batch)):
        votes = target.assess(open_rows(_rebuilt(source, part)[:, order]))
        is_far = (votes.outlier_scores > THRESHOLD) & (source.outlier_scores[part] <= THRESHOLD)
        found.append(np.where(is_far, -1, votes.labels))
    return _shares(labels[probes], np.concatenate(found), (own.n_clusters, other.n_clusters))


def _rebuilt(model: Model, rows: np.ndarray) -> np.ndarray:
    sample = model.sample(rows)
    projection, searched = sample.projection, sample.coordinates
    assert projection is not None and searched is not None
    features, axes = projection.invert(searched), projection.axes
    if axes is None or not (projection.keeps_rest or projection.is_cosine):
        return features
    # Here the length of what the axes dropped counts, so noise of that length takes its place.
    kept = np.square(searched[:, : axes.shape[1]] + projection.offset).sum(axis=1, keepdims=True)
    lengths = searched[:, -1:] if projection.keeps_rest else np.sqrt(np.maximum(1 - kept, 0))
    noise = np.random.default_rng(0).standard_normal(features.shape, np.float32)
    noise -= noise @ axes @ axes.T
    noise *= lengths / np.maximum(np.linalg.norm(noise, axis=1, keepdims=True), 1e-3)
    return features + noise / (1 if projection.scale is None else projection.scale)
