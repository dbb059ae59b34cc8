"""The map from input rows to the float32 space that is searched."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigspectral.inputs.rows import Chunk
from bigspectral.inputs.survey import Survey
from bigspectral.neighbors import scan
from bigspectral.neighbors.denoising import (
    FEWEST_NOISE_COLUMNS,
    MOST_COMPONENTS,
    choose_components,
    is_counts,
)
from bigspectral.neighbors.pca import principal_axes
from bigspectral.neighbors.space import Space
from bigspectral.numerics.kernels import njit
from bigspectral.numerics.seeds import generator

# Values per batch, sized to stay in cache.
_BATCH = 1 << 18
# Axes fitted to so many dense rows and values serve as well as those of the whole sample.
_FITTED_ROWS, _FITTED_VALUES = 2000, 2_000_000


@dataclass(frozen=True)
class Projection:
    """x ↦ normalise((x − shift) · scale) · axes − offset, where each step is optional."""

    shift: np.ndarray | None
    scale: np.ndarray | None
    #: Input distance per unit of searched distance: a power of two that keeps squares in range.
    unit: float
    is_cosine: bool
    axes: np.ndarray | None = None
    offset: np.ndarray | None = None
    #: Whether a last coordinate holds the length of what the axes drop, so outliers stay outliers.
    keeps_rest: bool = False
    #: The variance that the axes drop.
    dropped: float = 0.0
    #: Whether rows are latitude and longitude, which first become points on the unit sphere.
    is_spherical: bool = False
    #: Whether the projected rows are brought back to unit length.
    renormalizes: bool = False

    def __call__(
        self, chunk: Chunk, watch: Callable | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Searched rows, and a hash of each that is equal for identical input rows.

        `watch` is shown each batch of prepared rows, and the slice of the chunk that it is.
        """
        n, d = chunk.shape
        width, is_dense = self.n_axes or d, not self._stays_sparse(chunk)
        out, hashes = np.empty((n, self.width(d)), np.float32), np.empty(n, np.uint64)
        if self.axes is not None and is_dense:
            onto = scan.pack(self.axes.T)
            back = scan.pack(self.axes) if self.keeps_rest else onto
        step = max(64, _BATCH // (d if is_dense else width))
        for start in range(0, n, step):
            rows = slice(start, start + step)
            x = self.prepare(chunk[rows])
            if watch:
                watch(x, rows)
            if self.axes is None:
                out[rows] = x if isinstance(x, np.ndarray) else x.toarray()
            elif isinstance(x, np.ndarray):
                out[rows, :width] = scan.products(x, onto, width) - self.offset
                if self.keeps_rest:
                    rest = x - scan.products(out[rows, :width], back, d)
                    out[rows, width] = np.sqrt(np.einsum("ij,ij->i", rest, rest))
            else:
                out[rows] = x @ self.axes - self.offset
            hashes[rows] = row_hashes(x if isinstance(x, np.ndarray) else out[rows])
        if self.renormalizes:
            out /= _lengths(np.einsum("ij,ij->i", out, out))[:, None]
        return out, hashes

    def _stays_sparse(self, chunk: Chunk) -> bool:
        """A projection fitted on dense rows may need sparse ones dense too."""
        return not isinstance(chunk, np.ndarray) and self.shift is None and not self.keeps_rest

    def prepare(self, chunk: Chunk) -> Chunk:
        """A new float32 array of the rows as they are before the axes apply."""
        exact = np.result_type(chunk.dtype, np.float32)
        if not isinstance(chunk, np.ndarray) and not self._stays_sparse(chunk):
            chunk = chunk.toarray()
        if self.is_spherical:
            chunk, exact = _on_sphere(chunk), np.dtype(np.float64)
        if not isinstance(chunk, np.ndarray):
            data = chunk.data.astype(exact)
            if self.scale is not None:
                data *= self.scale[chunk.indices]
            x = csr_array((data, chunk.indices, chunk.indptr), shape=chunk.shape)
            if self.is_cosine:
                x.data /= np.repeat(_lengths(x.power(2).sum(axis=1)), np.diff(x.indptr))
            return x.astype(np.float32, copy=False)
        x = chunk.astype(exact, order="C", copy=self.shift is None)
        if self.shift is not None:
            x = np.subtract(
                x, self.shift.astype(exact), out=None if np.may_share_memory(x, chunk) else x
            )
        if self.scale is not None:
            x *= self.scale.astype(exact)
        if self.is_cosine:
            x /= _lengths(np.einsum("ij,ij->i", x, x))[:, None]
        with np.errstate(over="ignore"):
            return x.astype(np.float32, copy=False)

    def invert(self, rows: np.ndarray) -> np.ndarray:
        """Searched rows back in the input's columns, less what the projection dropped."""
        if self.axes is not None:
            rows = (rows[:, : self.axes.shape[1]] + self.offset) @ self.axes.T
        rows = rows if self.scale is None else rows / self.scale
        rows = rows if self.shift is None else rows + self.shift
        if self.is_spherical:
            x, y, z = rows.T
            return np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        return rows

    @property
    def n_axes(self) -> int | None:
        return None if self.axes is None else self.axes.shape[1]

    def width(self, n_columns: int) -> int:
        """Columns of the searched rows."""
        return (self.n_axes or n_columns) + self.keeps_rest + self.is_spherical

    def from_metric(self, distances: Any) -> Any:
        if self.is_spherical:
            return 2 * np.sin(np.minimum(distances, np.pi) / 2)
        return (2 * distances) ** 0.5 if self.is_cosine else distances / self.unit

    def to_metric(self, distances: np.ndarray) -> np.ndarray:
        """Searched distances in the user's metric and units."""
        if self.is_spherical:
            arcs = 2 * np.arcsin(np.minimum(distances / 2, 1))
            return np.where(np.isinf(distances), distances, arcs)
        return distances**2 / 2 if self.is_cosine else distances * np.float64(self.unit)


def _on_sphere(angles: Chunk) -> np.ndarray:
    """Unit vectors, whose straight distances are in the order of their arcs."""
    angles = angles if isinstance(angles, np.ndarray) else angles.toarray()
    cosines, sines = np.cos(angles.T, dtype=np.float64), np.sin(angles.T, dtype=np.float64)
    return np.column_stack([cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]])


def _lengths(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(squares > 0, squares, 1))


def row_hashes(rows: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(rows), np.uint64)
    _hash(rows.view(np.uint32), _hash_factors(rows.shape[1]), hashes)
    return hashes


@lru_cache(4)
def _hash_factors(count: int) -> np.ndarray:
    return generator(0, "hash").integers(2**64, size=count, dtype=np.uint64) | 1


@njit(nogil=True, cache=True)
def _hash(words: np.ndarray, factors: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(words)):
        total = np.uint64(0)
        for column in range(len(factors)):
            word = np.uint64(words[row, column])
            # Zero and minus zero are the same number.
            word = np.uint64(0) if word == 0x80000000 else word
            total += (word ^ (word >> np.uint64(16))) * factors[column]
        hashes[row] = total


def searched_width(n_columns: int, space: Space) -> int:
    """The columns that a plan counts on until the sample has shown how many are searched."""
    if not space.is_projected:
        return n_columns
    return min(n_columns, MOST_COMPONENTS if space.projection == "auto" else space.projection)


def fit_projection(found: Survey, space: Space, seed: int) -> Projection:
    """Scale, centre and choose axes, all from the survey's sample."""
    assert found.sample is not None
    projection = _fit_scaling(found.sample, found.moments, space)
    n, d = found.sample.shape
    is_automatic = space.projection == "auto"
    if (
        not space.is_projected
        or n < 3
        or d <= (FEWEST_NOISE_COLUMNS if is_automatic else space.projection)
    ):
        return projection
    rng = generator(seed, "projection")
    # All rows of small data count, so that no small cluster goes unseen.
    is_thinned = isinstance(found.sample, np.ndarray) and found.kept.sum() > 2 * n
    step = max(1, n // max(_FITTED_ROWS, _FITTED_VALUES // d)) if is_thinned else 1
    sample = _without_extremes(projection.prepare(found.sample[::step]))
    if is_automatic:
        components, count, is_signal = choose_components(
            sample, int(found.kept.sum()), is_counts(found.sample), rng
        )
    else:
        components, is_signal = principal_axes(sample, space.projection, rng), False
        count = len(components.variances)
    if not (count and components.total > 0):
        return projection
    axes = np.ascontiguousarray(components.axes[:, :count])
    dropped = max(0.0, components.total - float(components.variances[:count].sum()))
    projection = replace(projection, axes=axes, keeps_rest=is_signal, dropped=dropped)
    # Rows of rare words keep little of their length, and would all seem close to one another.
    renormalizes = projection.is_cosine and not is_signal and dropped > components.total / 2
    mean = np.asarray(sample.mean(axis=0), np.float32)
    offset = np.zeros(axes.shape[1], np.float32) if is_signal or renormalizes else mean @ axes
    return replace(projection, offset=offset, renormalizes=bool(renormalizes))


def _fit_scaling(
    sample: Chunk, moments: tuple[np.ndarray, np.ndarray] | None, space: Space
) -> Projection:
    is_dense, is_cosine = isinstance(sample, np.ndarray), space.metric == "cosine"
    if moments is not None:
        mean, deviation = moments
        # Rounding gives a constant column a tiny deviation, which must not be blown up.
        varies = deviation > 1e-12 * np.abs(mean)
        return Projection(
            mean if is_dense else None, 1 / np.where(varies, deviation, 1), 1.0, is_cosine
        )
    if space.metric == "haversine":
        middle = np.median(_on_sphere(sample), axis=0)
        return Projection(middle, None, 1.0, False, is_spherical=True)
    if space.metric not in ("euclidean", "cosine"):
        return Projection(None, None, 1.0, False)
    few = (some := sample[:: 1 + sample.shape[0] // 128]).astype(np.float64)
    # The median, since one far outlier in the mean would round the other rows away.
    shift = _middle(some) if is_dense and not is_cosine else None
    sizes = np.abs(few - (0 if shift is None else shift) if is_dense else few.data)
    sizes = sizes[sizes > 0]
    typical = np.median(sizes[:: 1 + len(sizes) // 10_000]) if len(sizes) else 1
    if 1e-6 < typical < 1e6:
        return Projection(shift, None, 1.0, is_cosine)
    unit = float(2 ** np.round(np.log2(typical)))
    return Projection(shift, np.full(sample.shape[1], 1 / unit), unit, is_cosine)


def _middle(rows: np.ndarray) -> np.ndarray:
    """Each column's median. NumPy sorts quickest along lines of floats."""
    columns = rows.T.astype(np.result_type(rows.dtype, np.float32), order="C")
    columns.sort()
    return columns[:, len(rows) // 2].astype(np.float64)


def _without_extremes(sample: Chunk) -> Chunk:
    """Pull far rows in, so that they neither take the axes nor swamp float32 sums."""
    if isinstance(sample, np.ndarray):
        lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
        if (limit := 10 * np.quantile(lengths, 0.9, method="lower")) > 0:
            far = np.flatnonzero(lengths > limit)
            sample[far] = np.nan_to_num(sample[far]) * (limit / lengths[far, None])
    return sample
