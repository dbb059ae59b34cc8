"""A model's clusters: their rows, and samples that leave none out."""

import os
from typing import Any

import numpy as np

from bigspectral.numerics.groups import sort_by_group
from bigspectral.pipeline.model import Model


def as_model(source: Any) -> Model:
    if isinstance(source, Model):
        return source
    if isinstance(source, str | os.PathLike):
        return Model.load(source)
    if not hasattr(source, "_current"):
        raise ValueError(
            f"Expected a fitted model or the path of a result; got a {type(source).__name__}."
        )
    return source._current()


def labels_of(model: Model) -> np.ndarray:
    """Each input row's cluster. An embedding counts as one cluster."""
    if model.result.clustering is not None:
        return model.result.clustering.labels
    layout = model.result.affinity.layout
    return layout.to_input(np.zeros(len(layout.order), np.int32), -1)


def members(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each cluster, in input order."""
    order, starts = sort_by_group(labels + 1, int(labels.max()) + 2)
    return np.split(order, starts[1:-1])[1:]


def choose_rows(labels: np.ndarray, count: int) -> np.ndarray:
    """About `count` rows: half shared equally among the clusters, and the rest by size."""
    groups = members(labels)
    sizes = np.array([len(group) for group in groups])
    quotas = np.minimum(sizes, max(1, count // (2 * len(sizes))))
    spare = sizes - quotas
    quotas += spare * int(np.clip(count - quotas.sum(), 0, spare.sum())) // max(spare.sum(), 1)
    rng = np.random.default_rng(0)
    return np.concatenate([spread_over(g, q, rng) for g, q in zip(groups, quotas, strict=True)])


def spread_over(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A random row from each of up to `count` equal runs of them."""
    count = min(count, len(rows))
    bounds = np.arange(count + 1) * len(rows) // count
    return rows[rng.integers(bounds[:-1], bounds[1:])]
