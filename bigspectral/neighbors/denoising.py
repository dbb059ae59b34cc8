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
# The remainders of near rows have a mean cosine under 0.01 if they are independent noise, of up to
# 0.03 in genes, and of 0.06 to 0.6 in embeddings.
_SHARED = 0.04
# Rows among which a test looks for near ones.
_TESTED_ROWS = 1000
# Of large data, this share is tested, so that a fifth of the rows in clusters of ten meet another.
_TESTED_SHARE = 0.02
# A sparse sample is made dense for that, up to the size of a dense one.
_TESTED_VALUES = 5_000_000
# Rows whose nearest are sought among those, and the share of them that is enough to show clumps.
_ASKED_ROWS, _FEW = 400, 0.03
# Chance alone leaves squared gaps at over this share of the shuffled rows'.
_CLOSER = 0.9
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


def choose_components(
    sample: Chunk, n_rows: int, are_counts: bool, rng: np.random.Generator
) -> Choice:
    """Project if that drops little, or only what near rows do not have in common."""
    d = sample.shape[1]
    must_project = are_counts or d > _WIDEST_WHOLE
    components = principal_axes(sample, MOST_COMPONENTS if must_project else USUAL_COMPONENTS, rng)
    keeps_most = components.count_for(_KEPT_VARIANCE) <= USUAL_COMPONENTS
    signal = 0
    if isinstance(sample, np.ndarray) and components.total > 0:
        if not (keeps_most or must_project):
            components = principal_axes(sample, MOST_COMPONENTS, rng)
        signal = _above_floor(components, *sample.shape)
    is_clumped = False
    if signal or not (must_project or keeps_most or d <= _NARROW):
        count = max(_TESTED_ROWS, min(round(n_rows * _TESTED_SHARE), _TESTED_VALUES // d))
        step = max(1, sample.shape[0] // count)
        rest, axes = _remainder(sample[::step], components.axes[:, : signal or USUAL_COMPONENTS])
        if _has_light_tails(rest):
            is_clumped = _is_clumped(rest, axes, rng)
            if (
                signal
                and not is_clumped
                and _shared_remainder(sample, components, signal) < _SHARED
            ):
                return Choice(components, signal, is_signal=True)
    if must_project and d > _NARROW:
        return Choice(components, max(USUAL_COMPONENTS, components.count_for(_KEPT_VARIANCE)))
    if is_clumped or d <= _NARROW:
        return Choice(components, 0)
    is_harmless = keeps_most or _shared_remainder(sample, components, USUAL_COMPONENTS) < _SHARED
    return Choice(components, USUAL_COMPONENTS * is_harmless)


def _shared_remainder(sample: Chunk, components: Components, count: int) -> float:
    """The mean cosine between what so many components drop of a row and of its nearest."""
    n, axes = sample.shape[0], components.axes[:, :count]
    rows = sample[:: 1 + n // (2 * _TESTED_ROWS)]
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    rows = rows - np.asarray(sample.mean(axis=0), np.float32)
    scores = rows @ axes
    asked = np.arange(0, len(rows), 1 + len(rows) // _ASKED_ROWS)
    apart = np.square(scores).sum(axis=1) - 2 * scores[asked] @ scores.T
    apart[np.arange(len(asked)), asked] = np.inf
    pairs = np.array([asked, apart.argmin(axis=1)])
    scores = scores[pairs]
    rest = rows[pairs] - scores @ axes.T
    rest /= np.maximum(np.linalg.norm(rest, axis=2, keepdims=True), 1e-30)
    # Fitting the axes to these very rows took from each pair's cosine its share of the hat matrix.
    hat = scores / np.sqrt(n * np.maximum(components.variances[: axes.shape[1]], 1e-30))
    hat /= np.sqrt(1 - np.minimum(np.square(hat).sum(axis=2, keepdims=True), 0.99))
    cosines = (rest[0] * rest[1]).sum(axis=1) + (hat[0] * hat[1]).sum(axis=1)
    # Less two standard errors, which matter where few columns remain.
    return float(cosines.mean() - 2 * cosines.std() / len(asked) ** 0.5)


def _above_floor(components: Components, n: int, d: int) -> int:
    """How many axes stand above a floor whose variances lie under the Marchenko–Pastur edge.

    It is 0 unless such a floor fills most directions.
    """
    variances, total = components.variances, components.total
    counts = np.arange(min(len(variances), d // 2 + 1, d - FEWEST_NOISE_COLUMNS + 1, n // 4))
    floor = (total - np.cumsum(variances)[counts] + variances[counts]) / (d - counts)
    edge = floor * (1 + np.sqrt((d - counts) / n)) ** 2
    is_flat = (variances[counts] <= 1.1 * edge) & (floor > 1e-6 * total / d)
    if not (signal := int(is_flat.argmax()) if is_flat.any() else 0):
        return 0
    return signal if variances[:signal].mean() >= _CLEAR_SIGNAL * floor[signal] else 0


def _remainder(rows: Chunk, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the axes drop of the rows, and the axes, both in a few hundred of the columns."""
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    rows, columns = rows - rows.mean(axis=0), slice(None, None, 1 + len(axes) // _TESTED_COLUMNS)
    return rows[:, columns] - rows @ axes @ axes[columns].T, axes[columns]


def _has_light_tails(rest: np.ndarray) -> bool:
    """Whether the typical column's kurtosis is under 4. A Gaussian's is 3."""
    squares = np.square(rest[:: 1 + len(rest) // _TESTED_ROWS], dtype=np.float64)
    kurtosis = (squares**2).mean(axis=0) / np.maximum(squares.mean(axis=0) ** 2, 1e-300)
    return bool(np.median(kurtosis) < 4)


def _is_clumped(rest: np.ndarray, axes: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether most rows, or a few, have a much closer direction beside them than after a shuffle.

    Very many small clusters fill all directions evenly, and show only in the few that have two
    rows in the sample.
    """
    shuffled = rng.permuted(rest, axis=0)
    shuffled -= shuffled @ axes @ axes.T
    real, chance = (np.quantile(_gaps(rows), [0.5, _FEW]) for rows in (rest, shuffled))
    # The low quantile needs many rows, and is the less certain the fewer the columns.
    closest = (_CLOSER - 4 / rest.shape[1]) * (len(rest) >= _ASKED_ROWS)
    return bool((real < chance * [_CLOSER, closest]).any())


def _gaps(rows: np.ndarray) -> np.ndarray:
    """For a few hundred rows at unit length, the square to the nearest that is not a copy."""
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    parts = np.array_split(rows[:: 1 + len(rows) // _ASKED_ROWS], 1 + len(rows) // _TESTED_ROWS)
    cosines = (part @ rows.T for part in parts)
    return 2 - 2 * np.concatenate([np.where(c < 0.9999, c, -1).max(axis=1) for c in cosines])
