"""The map beside UMAP, outlier scores, and the numbers that survive a refit."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, grid, number, score
from benchmarks.processes import isolated, timed
from bigspectral import SpectralClustering, datasets

_WARM_UP_ROWS = 5000
_DRAWS = 10


def share_in_class(points: np.ndarray, truth: np.ndarray) -> float:
    """Of the ten nearest on the map, for rows that have a class."""
    rows = np.flatnonzero(truth >= 0)[:: 1 + len(truth) // 100_000]
    nearest = KDTree(points).query(points[rows], 11)[1][:, 1:]
    return float((truth[nearest] == truth[rows, None]).mean())


def _fit(data: Data, rows: Any, n_clusters: int | None = None, seed: int = 0) -> Any:
    count = n_clusters or data.n_clusters
    return SpectralClustering(count, random_state=seed, **data.settings).fit(rows)


def our_map(data: Data) -> dict:
    _fit(data, data.load(_WARM_UP_ROWS)).map()
    rows = data.source or data.load()
    model, fit = timed(lambda: _fit(data, rows), repeat=False)
    # A second call would find the map cached.
    points, figures = timed(model.map, repeat=False)
    share = share_in_class(points, datasets.read_truth(data.path))
    return figures | {"fit_seconds": fit["seconds"], "share": share}


def umap_map(data: Data) -> dict:
    from umap import UMAP

    rows = data.load()
    UMAP(n_epochs=11, **data.settings).fit(rows[:_WARM_UP_ROWS])
    points, figures = timed(lambda: UMAP(**data.settings).fit_transform(rows), repeat=False)
    return figures | {"share": share_in_class(points, datasets.read_truth(data.path))}


def maps(bench: Bench, make: Any, with_umap: bool = True) -> dict | None:
    if (data := make(bench)) is None:
        return None
    return {"ours": isolated(our_map, data)} | (
        {"umap": isolated(umap_map, data)} if with_umap else {}
    )


def outliers(bench: Bench) -> dict | None:
    from sklearn.metrics import roc_auc_score

    if (data := inputs.intents(bench)) is None:
        return None
    X, truth = data.load(), datasets.read_truth(data.path)
    scores, caught = _fit(data, X).outlier_scores_, []
    for seed in range(_DRAWS):
        rng = np.random.default_rng(seed)
        is_novel = np.isin(truth, rng.choice(data.n_clusters, 10, replace=False))
        is_known, is_new = (truth >= 0) & ~is_novel, rng.random(len(truth)) < 0.2
        model = _fit(data, X[is_known & ~is_new], data.n_clusters - 10, seed)
        limit = np.quantile(model.outlier_scores(X[is_known & is_new]), 0.95)
        caught.append(float((model.outlier_scores(X[is_novel]) > limit).mean()))
    return {
        "auc": float(roc_auc_score(truth < 0, scores)),
        "dropped": [float((scores[rows] > 0.5).mean()) for rows in (truth < 0, truth >= 0)],
        "caught": caught,
    }


def refit(bench: Bench) -> dict | None:
    if (data := inputs.intents(bench)) is None:
        return None
    X, kept = data.load(), []
    for seed in range(_DRAWS):
        rows = np.random.default_rng(seed).permutation(len(X))[: len(X) * 5 // 6]
        old, new = _fit(data, X[rows], data.n_clusters - 10, seed), _fit(data, X, seed=seed + 1)
        kept.append(float((new.labels_like(old)[rows] == old.labels_).mean()))
    return {"kept": kept}


CELLS = {
    "map-intents": partial(maps, make=inputs.intents),
    "map-mnist": partial(maps, make=inputs.mnist),
    "map-1m": partial(maps, make=lambda bench: inputs.digits(bench).streamed(), with_umap=False),
    "outliers": outliers,
    "refit": refit,
}


def _spread(shares: list[float]) -> str:
    return f"{np.mean(shares):.1%} (from {min(shares):.0%} to {max(shares):.0%})"


def table(results: dict[str, dict]) -> str:
    rows = [
        [name, number(ours["fit_seconds"]), duration(ours), duration(cell.get("umap"), ours)]
        + [score(ours, "share"), score(cell.get("umap", {}), "share")]
        for name, cell in results.items()
        if (ours := cell.get("ours"))
    ]
    header = ["Cell", "Fit, s", "Map, s", "UMAP, s", "In class, map", "In class, UMAP"]
    lines = [grid(header, rows), ""]
    if cell := results.get("outliers"):
        lines += [
            f"- AUC of the out-of-scope rows: {cell['auc']:.3f}",
            "- Scores above 0.5: {:.1%} of those rows, {:.1%} of the others".format(
                *cell["dropped"]
            ),
            f"- Rows of left-out intents caught: {_spread(cell['caught'])}",
        ]
    if cell := results.get("refit"):
        lines.append(f"- Old rows that keep their number: {_spread(cell['kept'])}")
    return "\n".join(lines)
