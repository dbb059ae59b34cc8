"""Decides from a sample whether principal components would drop noise or signal."""

from typing import NamedTuple

import numpy as np

from bigspectral.inputs.rows import Chunk
from bigspectral.neighbors.pca import Components, principal_axes

#: Bounds of the automatic number of components.
USUAL_COMPONENTS, MOST_COMPONENTS = 50, 128
#: Fewer flat directions than this are too few to tell from structure.
FEWEST_NOISE_COLUMNS = 8
# So few columns are searched as quickly as their components would be.
_NARROW = 64
# The widest embeddings in use. Wider rows would make a table far larger than the graph.
_WIDEST_WHOLE = 4096
# Word counts fill a few hundredths of their columns, and handwriting a fifth.
_MOSTLY_ZEROS = 0.1
# The usual components keep 82% or more of pixels and spectra, and 23% to 78% of embeddings.
_KEPT_VARIANCE = 0.8
# The remainders of near rows have a mean cosine under 0.01 if they are independent noise, and of
# 0.06 to 0.6 in embeddings.
_SHARED = 0.03
# Rows among which a test looks for near ones: enough to know that mean to 0.005.
_TESTED_ROWS = 1000
# So many columns tell a floor of noise as well as all of them do.
_TESTED_COLUMNS = 400
# The kept axes have this many times the floor's variance. Thousands of clusters that differ in
# every column look like noise to a sample, with a few axes just over its edge.
_CLEAR_SIGNAL = 2.0


class Choice(NamedTuple):
    components: Components
    #: How many of them to search; 0 for the columns as they are.
    n_axes: int
    #: Whether all other directions are a flat floor of noise.
    is_signal: bool = False


def is_counts(sample: Chunk) -> bool:
    """Whether most values are zeros, however they are stored."""
    few = sample[:: 1 + sample.shape[0] // 128]
    filled = np.count_nonzero(few if isinstance(few, np.ndarray) else few.data)
    return bool(filled < _MOSTLY_ZEROS * few.shape[0] * few.shape[1])


def choose_components(sample: Chunk, are_counts: bool, rng: np.random.Generator) -> Choice:
    """Project if that drops little, or only what near rows do not have in common."""
    d = sample.shape[1]
    must_project = are_counts or d > _WIDEST_WHOLE
    components = principal_axes(sample, MOST_COMPONENTS if must_project else USUAL_COMPONENTS, rng)
    keeps_most = components.count_for(_KEPT_VARIANCE) <= USUAL_COMPONENTS
    if isinstance(sample, np.ndarray) and components.total > 0:
        if not (keeps_most or must_project):
            components = principal_axes(sample, MOST_COMPONENTS, rng)
        if signal := _above_noise(sample, components, rng):
            return Choice(components, signal, is_signal=True)
    if d <= _NARROW:
        return Choice(components, 0)
    if must_project:
        return Choice(components, max(USUAL_COMPONENTS, components.count_for(_KEPT_VARIANCE)))
    is_harmless = keeps_most or _shared_remainder(sample, components) < _SHARED
    return Choice(components, USUAL_COMPONENTS * is_harmless)


def _shared_remainder(sample: Chunk, components: Components) -> float:
    """The mean cosine between what the usual components drop of a row and of its nearest."""
    n, axes = sample.shape[0], components.axes[:, :USUAL_COMPONENTS]
    rows = sample[:: 1 + n // (2 * _TESTED_ROWS)]
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    rows = rows - np.asarray(sample.mean(axis=0), np.float32)
    scores = rows @ axes
    nearest = _squares_apart(scores).argmin(axis=1)
    rest = rows - scores @ axes.T
    rest /= np.maximum(np.linalg.norm(rest, axis=1, keepdims=True), 1e-30)
    # Fitting the axes to these very rows took from each pair's cosine its share of the hat matrix.
    hat = scores / np.sqrt(n * np.maximum(components.variances[: axes.shape[1]], 1e-30))
    hat /= np.sqrt(1 - np.minimum(np.square(hat).sum(axis=1, keepdims=True), 0.99))
    return float(np.vdot(rest, rest[nearest]) + np.vdot(hat, hat[nearest])) / len(rows)


def _above_noise(sample: np.ndarray, components: Components, rng: np.random.Generator) -> int:
    """How many axes stand above a floor of pure noise in most directions; 0 if there is none.

    Noise has variances under the Marchenko–Pastur edge, tails no heavier than a Gaussian's, and
    rows that are no nearer to one another than they are once each column is shuffled.
    """
    (n, d), (variances, axes, total) = sample.shape, components
    counts = np.arange(min(len(variances), d // 2 + 1, d - FEWEST_NOISE_COLUMNS + 1, n // 4))
    floor = (total - np.cumsum(variances)[counts] + variances[counts]) / (d - counts)
    edge = floor * (1 + np.sqrt((d - counts) / n)) ** 2
    is_flat = (variances[counts] <= 1.1 * edge) & (floor > 1e-6 * total / d)
    if not (signal := int(is_flat.argmax()) if is_flat.any() else 0):
        return 0
    if variances[:signal].mean() < _CLEAR_SIGNAL * floor[signal]:
        return 0
    rest, axes = sample[:: 1 + n // _TESTED_ROWS] - sample.mean(axis=0), axes[:, :signal]
    columns = slice(None, None, 1 + d // _TESTED_COLUMNS)
    rest, axes = rest[:, columns] - rest @ axes @ axes[columns].T, axes[columns]
    squares = np.square(rest, dtype=np.float64)
    if np.median((squares**2).mean(axis=0) / np.maximum(squares.mean(axis=0) ** 2, 1e-300)) > 4:
        return 0
    shuffled = rng.permuted(rest, axis=0)
    shuffled -= shuffled @ axes @ axes.T
    shuffled *= np.linalg.norm(rest) / np.linalg.norm(shuffled)
    return signal if _spacing(rest) > 0.9 * _spacing(shuffled) else 0


def _spacing(rows: np.ndarray) -> float:
    """The median squared distance to the nearest other row."""
    return float(np.median(_squares_apart(rows, 4).min(axis=1)))


def _squares_apart(rows: np.ndarray, step: int = 1) -> np.ndarray:
    """From every `step`-th row to all others."""
    norms, picks = np.einsum("ij,ij->i", rows, rows), np.arange(0, len(rows), step)
    squares = norms[picks, None] + norms - 2 * rows[picks] @ rows.T
    squares[np.arange(len(picks)), picks] = np.inf
    return squares
