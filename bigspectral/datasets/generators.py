"""Test sets of any size, written straight to Zarr.

Each function writes a group of shuffled rows `X` and true labels `y`, and returns its path. The
path can be clustered as it is, and `read_truth` gives the labels. One seed gives one data set.
"""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bigspectral.datasets.digits import load_mnist
from bigspectral.datasets.storage import write_blocks

#: Given the labels and a position from 0 to 1 for each row, their x and y.
Curve = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _generator(seed: int, start: int) -> np.random.Generator:
    return np.random.default_rng([seed, 1, start])


def _shares(weights: Sequence[float] | None, n_clusters: int) -> np.ndarray:
    shares = np.ones(n_clusters) if weights is None else np.asarray(weights, float)
    if n_clusters < 1 or shares.shape != (n_clusters,) or not (shares > 0).all():
        raise ValueError(f"Expected a positive weight for each of {n_clusters} clusters.")
    return shares / shares.sum()


def _write_curves(
    path: str | os.PathLike, n_rows: int, curve: Curve, shares: np.ndarray, noise: float, seed: int
) -> Path:
    def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rng = _generator(seed, start)
        labels = rng.choice(len(shares), stop - start, p=shares)
        points = np.column_stack(curve(labels, rng.random(stop - start)))
        return rng.normal(points, noise).astype(np.float32), labels

    return write_blocks(path, n_rows, block)


def write_moons(
    path: str | os.PathLike,
    n_rows: int,
    *,
    noise: float = 0.1,
    weights: Sequence[float] | None = None,
    seed: int = 0,
) -> Path:
    """Two moons, (cos t, sin t) and (1 − cos t, 0.5 − sin t), in the proportions of `weights`.

    `noise` is the standard deviation of the normal noise on each coordinate.
    """

    def moons(labels: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sign = 1 - 2 * labels
        return labels + sign * np.cos(np.pi * t), labels / 2 + sign * np.sin(np.pi * t)

    return _write_curves(path, n_rows, moons, _shares(weights, 2), noise, seed)


def write_circles(
    path: str | os.PathLike, n_rows: int, *, n_clusters: int = 3, noise: float = 0.1, seed: int = 0
) -> Path:
    """Concentric circles of radius 1, 2, 3 and so on, with normal noise."""

    def circles(labels: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (labels + 1) * np.cos(2 * np.pi * t), (labels + 1) * np.sin(2 * np.pi * t)

    return _write_curves(path, n_rows, circles, _shares(None, n_clusters), noise, seed)


def write_spirals(
    path: str | os.PathLike, n_rows: int, *, n_clusters: int = 2, noise: float = 0.1, seed: int = 0
) -> Path:
    """Interleaved spirals of one and a half turns, a distance of 1 apart, with normal noise."""

    def spirals(labels: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        turns = np.sqrt(0.25 + 3.75 * t)  # The root spreads the rows evenly along each arm.
        angle = 2 * np.pi * (turns + labels / n_clusters)
        return n_clusters * turns * np.cos(angle), n_clusters * turns * np.sin(angle)

    return _write_curves(path, n_rows, spirals, _shares(None, n_clusters), noise, seed)


def write_blobs(
    path: str | os.PathLike,
    n_rows: int,
    *,
    n_features: int = 768,
    n_clusters: int = 10,
    noise: float = 1.0,
    weights: Sequence[float] | None = None,
    seed: int = 0,
) -> Path:
    """Float32 vectors around standard normal centres, with noise of standard deviation `noise`."""
    shares = _shares(weights, n_clusters)
    centres = np.random.default_rng(seed).standard_normal((n_clusters, n_features), np.float32)

    def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rng = _generator(seed, start)
        labels = rng.choice(n_clusters, stop - start, p=shares)
        spread = rng.standard_normal((stop - start, n_features), np.float32)
        return centres[labels] + np.float32(noise) * spread, labels

    return write_blocks(path, n_rows, block)


def write_warped_digits(
    path: str | os.PathLike,
    n_rows: int,
    *,
    data_dir: str | os.PathLike | None = None,
    digits: tuple[np.ndarray, np.ndarray] | None = None,
    seed: int = 0,
) -> Path:
    """Shuffled uint8 copies of MNIST, each under its own bilinear affine warp about the centre.

    The warps have independent normal draws of standard deviation 0.08 for the two scales, 0.12
    for the two shears and 0.8 pixels for the two shifts. Every image is used equally often, to
    within one. `data_dir` is that of `load_mnist`; `digits` gives other images and labels instead.
    """
    from bigspectral.datasets.warping import warp

    images, labels = digits or load_mnist(data_dir)
    padded = np.pad(np.asarray(images, np.uint8), ((0, 0), (1, 1), (1, 1)))
    copies = math.ceil(max(n_rows, 1) / len(images))
    rng = np.random.default_rng(seed)
    sources = np.tile(rng.permutation(len(images)).astype(np.int32), copies)[:n_rows]
    rng.shuffle(sources)
    identity, spread = [[1, 0, 0], [0, 1, 0]], [[0.08, 0.12, 0.8], [0.12, 0.08, 0.8]]

    def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        maps = _generator(seed, start).normal(identity, spread, (stop - start, 2, 3))
        return warp(padded, sources[start:stop], maps), labels[sources[start:stop]]

    return write_blocks(path, n_rows, block)
