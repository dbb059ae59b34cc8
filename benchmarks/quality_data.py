"""The quality benchmark's labelled data: public sets from a folder, and generated ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bigspectral.datasets import load_mnist

FIELD_KINDS = ("cells", "embeddings", "rasters", "tables", "unequal")
CLASSIC_KINDS = ("features", "text", "graphs")
_SETTINGS = {
    "embeddings": {"metric": "cosine"},
    "text": {"metric": "cosine"},
    "graphs": {"affinity": "precomputed"},
}


@dataclass(frozen=True, eq=False)
class Case:
    """A data set with its true labels (−1 is noise) and the settings that its kind calls for."""

    name: str
    X: Any
    y: np.ndarray
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def is_network(self) -> bool:
        return self.settings.get("affinity") == "precomputed"

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.y[self.y >= 0]))


def labelled_sets(folder: Path, kinds: Iterable[str]) -> Iterator[Case]:
    """The .npz files in the folder's subfolders of these kinds."""
    for kind in kinds:
        for path in sorted((folder / kind).glob("*.npz")):
            with np.load(path) as arrays:
                X = arrays["X"] if "X" in arrays else sparse.load_npz(path)
                yield Case(path.stem, X, arrays["y"], _SETTINGS.get(kind, {}))


def unequal_subsets(cases: Iterable[Case]) -> Iterator[Case]:
    """A subset of each case that has two classes of 50 rows or more."""
    return (unequal_subset(c) for c in cases if (np.bincount(c.y[c.y >= 0]) >= 50).sum() > 1)


def unequal_subset(case: Case) -> Case:
    """Rows of the classes of 50 or more, whose sizes then fall geometrically by 10 to 1."""
    sizes = np.bincount(case.y[case.y >= 0])
    classes = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= 50)]
    shares = np.geomspace(1, 0.1, len(classes))
    counts = np.rint(shares * np.min(sizes[classes] / shares)).astype(int)
    rng = np.random.default_rng(0)
    drawn = [
        rng.choice(np.flatnonzero(case.y == label), count, replace=False)
        for label, count in zip(classes, counts, strict=True)
    ]
    rows = np.sort(np.concatenate(drawn))
    return Case(f"{case.name} 10:1", case.X[rows], case.y[rows], case.settings)


def idx_images(name: str, folder: Path) -> Case:
    """The training and then the test images of a folder with MNIST's four files."""
    images, labels = load_mnist(folder)
    return Case(name, images.reshape(len(images), -1), labels)


def blobs(name: str, sizes, spreads, n_columns: int, gap: float, rng: np.random.Generator) -> Case:
    """Gaussian blobs whose centres are at least `gap` times the mean of their two spreads apart."""
    spreads = np.broadcast_to(spreads, len(sizes)).astype(float)
    centres = np.zeros((1, n_columns))
    for spread in spreads[1:]:
        least = gap * (spread + spreads[: len(centres)]) / 2
        reach = least.min() / n_columns**0.5
        while True:
            centre = centres[rng.integers(len(centres))] + reach * rng.normal(size=n_columns)
            if (np.linalg.norm(centres - centre, axis=1) >= least).all():
                break
            reach *= 1.01
        centres = np.vstack([centres, centre])
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return Case(name, centres[y] + spreads[y, None] * rng.normal(size=(len(y), n_columns)), y)


def moons(name: str, sizes, noise: float, rng: np.random.Generator) -> Case:
    y = rng.permutation(np.repeat([0, 1], sizes))
    angle = rng.uniform(0, np.pi, len(y))
    X = np.c_[y + np.cos(angle), np.where(y, 0.5 - np.sin(angle), np.sin(angle))]
    return Case(name, X + noise * rng.normal(size=X.shape), y)


def touching_moons() -> Iterator[Case]:
    """Ten more draws of each pair of unequal moons in `generated_sets`."""
    rng = np.random.default_rng(2000)
    for ratio, sizes in ("4:1", [400, 100]), ("10:1", [5000, 500]):
        for draw in range(10):
            yield moons(f"{ratio}, draw {draw}", sizes, 0.08, rng)


def rings(name: str, sizes, noise: float, rng: np.random.Generator) -> Case:
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    angle = rng.uniform(0, 2 * np.pi, len(y))
    X = (1 + y[:, None]) * np.c_[np.cos(angle), np.sin(angle)]
    return Case(name, X + noise * rng.normal(size=X.shape), y)


def with_outliers(case: Case, share: float, reach: float, rng: np.random.Generator) -> Case:
    """Add uniform noise rows in a box `reach` times as wide as the data."""
    low, high = case.X.min(axis=0), case.X.max(axis=0)
    offsets = rng.uniform(-0.5, 0.5, (int(share * len(case.y)), len(low)))
    noise = (low + high) / 2 + reach * (high - low) * offsets
    return Case(case.name, np.vstack([case.X, noise]), np.r_[case.y, np.full(len(noise), -1)])


def with_noise_columns(case: Case, count: int, spread: float, rng: np.random.Generator) -> Case:
    noise = spread * rng.normal(size=(len(case.y), count))
    return Case(case.name, np.hstack([case.X, noise]), case.y)


def network(name: str, sizes, degree: float, mixing: float, rng: np.random.Generator) -> Case:
    """Communities with heavy-tailed degrees, in which a share `mixing` of edges end anywhere."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    ladder = np.r_[0, np.cumsum(np.minimum(1 + rng.pareto(2, len(y)), 30))]
    borders = ladder[np.r_[0, np.cumsum(sizes)]]
    count = int(degree * len(y) / 2)
    source = np.searchsorted(ladder, rng.uniform(0, ladder[-1], count)) - 1
    anywhere = rng.random(count) < mixing
    low = np.where(anywhere, 0, borders[y[source]])
    high = np.where(anywhere, ladder[-1], borders[y[source] + 1])
    target = np.searchsorted(ladder, rng.uniform(low, high)) - 1
    ends = source.astype(np.int32), target.astype(np.int32)
    links = sparse.csr_array((source != target, ends), shape=(len(y), len(y)))
    return Case(name, (links + links.T).astype(float), y, {"affinity": "precomputed"})


def generated_sets(seed: int) -> Iterator[Case]:
    """Unequal sizes and densities, outliers, noise columns, networks and up to 500 clusters."""
    rng = np.random.default_rng(seed)

    def unequal(count: int, smallest: int, ratio: float) -> np.ndarray:
        return np.geomspace(smallest, smallest * ratio, count).astype(int)

    for d in 2, 20:
        yield blobs(f"clean 10:1, {d}-D", [2000, 200], 1, d, 10, rng)
        yield blobs(f"clean 100:1, {d}-D", [5000, 50, 500], 1, d, 10, rng)
        yield blobs(f"touching 10:1, {d}-D", [3000, 300, 300], 1, d, 6, rng)
        yield blobs(f"touching 100:1, {d}-D", unequal(6, 50, 100), 1, d, 7, rng)
        yield blobs(f"overlapping, {d}-D", [800] * 5, 1, d, 4, rng)
        yield blobs(f"densities 10:1, {d}-D", [700] * 4, [1, 0.1, 0.3, 1], d, 7, rng)
        yield blobs(f"30 touching, {d}-D", unequal(30, 60, 6), 1, d, 5.5, rng)
        yield with_outliers(blobs(f"outliers, {d}-D", [1500, 500, 200], 1, d, 8, rng), 0.05, 2, rng)
    yield with_outliers(blobs("far outliers", [600] * 3, 1, 3, 5, rng), 0.01, 50, rng)
    yield with_noise_columns(blobs("noise columns", unequal(5, 200, 8), 1, 4, 7, rng), 56, 1, rng)
    yield blobs("100 clusters 20:1", unequal(100, 25, 20), 1, 16, 7, rng)
    yield blobs("500 clusters", unequal(500, 30, 4), 1, 32, 7, rng)
    yield moons("moons", [1000, 1000], 0.1, rng)
    yield moons("moons 4:1", [400, 100], 0.08, rng)
    yield moons("moons 10:1", [5000, 500], 0.08, rng)
    yield moons("moons 50,000", [25_000, 25_000], 0.1, rng)
    yield rings("rings", [300, 1000, 3000], 0.13, rng)
    yield network("network", [400] * 8, 12, 0.35, rng)
    yield network("network 20:1", unequal(10, 60, 20), 16, 0.25, rng)
    yield network("sparse network", [1500, 1000, 500], 4, 0.15, rng)
