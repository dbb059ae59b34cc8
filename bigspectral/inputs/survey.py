"""The first pass over the input: it checks every value, draws a sample and takes a fingerprint."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import norm
from scipy.sparse import csr_array
from xxhash import xxh3_128

from bigspectral.blocks import Call, Engine
from bigspectral.inputs import open_rows
from bigspectral.inputs.demands import Demands, complete_rows, refuse_negative
from bigspectral.inputs.rows import Chunk, Rows, stack
from bigspectral.numerics.kernels import njit

# A chunk is long enough to repay a task, and small beside the least useful memory limit.
_CHUNK_BYTES = 16_000_000
_CHUNK_ROWS = 1 << 17
# 20 MB, which is enough for principal components and for the regions.
_SAMPLE_VALUES = 5_000_000
# Enough to tell a dry run how wide the searched rows will be.
_GLANCE_CHUNKS = 16
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Survey:
    """What one pass learned. Chunk i is input rows `bounds[i]` to `bounds[i + 1]`."""

    bounds: np.ndarray
    #: Rows kept from each chunk.
    kept: np.ndarray
    #: A hash of each chunk, and of the whole input.
    digests: list[bytes]
    fingerprint: str
    #: A uniform sample of the kept rows; None for a graph.
    sample: Chunk | None
    #: Column means and standard deviations, if they are to be standardised.
    moments: tuple[np.ndarray, np.ndarray] | None
    #: Entries in each row of a graph.
    row_entries: np.ndarray | None
    largest: float
    is_symmetric: bool
    #: Whether float32 holds every value of a wider type. They are then read as float32, so that
    #: the type in which they come does not sway the result.
    is_narrowed: bool = False
    #: Whether all of a graph's entries are equal.
    is_unweighted: bool = False


class _Part(NamedTuple):
    """What one chunk showed: of features, a sample and moments; of a graph, the rest."""

    digest: bytes
    kept: int
    sample: Any = None
    moments: tuple[np.ndarray, np.ndarray] | None = None
    is_narrowed: bool = False
    row_entries: Any = None
    largest: float = 0
    smallest: float = 0
    #: Its shares of `_skew`, and the norm of its weights.
    sums: tuple[float, float] = (0, 0)


def chunk_rows(rows: Rows) -> int:
    """Rows per read. It depends on the source alone, and so then does the fingerprint."""
    # Sparse rows and graphs take several times their size in working arrays.
    is_heavy = rows.nnz is not None or rows.shape[0] == rows.shape[1]
    wanted = min(_CHUNK_ROWS, _CHUNK_BYTES // (1 + 3 * is_heavy) // max(rows.row_bytes, 1))
    return rows.chunk_rows * max(1, wanted // rows.chunk_rows)


def chunk_bounds(rows: Rows) -> np.ndarray:
    return np.append(np.arange(0, rows.shape[0], chunk_rows(rows)), rows.shape[0])


def windows(engine: Engine, rows: Rows, bounds: np.ndarray) -> list[Any]:
    """One task argument per chunk, for `read`."""
    return [
        engine.window(rows, int(a), int(b)) for a, b in zip(bounds[:-1], bounds[1:], strict=True)
    ]


def surveyed_windows(engine: Engine, rows: Rows, found: Survey) -> list[Call]:
    """As `windows`, for a later pass, whose `read` raises if a chunk has changed."""
    chunks = windows(engine, rows, found.bounds), found.bounds.tolist(), found.digests
    return [Call(_Surveyed, *chunk, found.is_narrowed) for chunk in zip(*chunks, strict=False)]


@dataclass(frozen=True)
class _Surveyed:
    window: Any
    start: int
    digest: bytes
    is_narrowed: bool


def read(window: Any) -> Chunk:
    if isinstance(window, _Surveyed):
        if _digest(chunk := read(window.window)) != window.digest:
            raise ValueError(
                f"The input changed during the fit: rows {window.start:,} to "
                f"{window.start + chunk.shape[0] - 1:,} differ from their first reading. Fit it "
                "when nothing is writing to it, and persist a Dask array that is random."
            )
        return chunk.astype(np.float32) if window.is_narrowed else chunk
    rows = open_rows(window)
    return rows.read(0, rows.shape[0])


def sample_size(rows: Rows) -> int:
    width = rows.shape[1] if rows.nnz is None else 1 + rows.nnz // rows.shape[0]
    return int(np.clip(_SAMPLE_VALUES // width, min(2000, 1 + 4 * _SAMPLE_VALUES // width), 20_000))


def survey(
    engine: Engine, rows: Rows, demands: Demands, glance: bool = False, boost: int = 1
) -> Survey:
    """Raises ValueError, naming the place, at the first value that cannot be clustered.

    A `glance` reads only a few chunks, evenly spread.
    """
    bounds = chunk_bounds(rows)
    step = 1 + len(bounds) // _GLANCE_CHUNKS if glance else 1
    share = boost * step * sample_size(rows) / rows.shape[0]
    inspect = _check_graph if demands.is_graph else _check_features
    parts = engine.collect(
        inspect,
        windows(engine, rows, bounds)[::step],
        bounds[:-1:step].tolist(),
        share=share,
        demands=demands,
        columns=rows.columns,
    )
    kept = np.array([part.kept for part in parts])
    if not kept.any():
        raise ValueError("Every row has a missing value, so nan_policy='omit' leaves nothing.")
    digests = [part.digest for part in parts]
    whole = xxh3_128(repr((rows.shape, rows.columns)).encode() + b"".join(digests)).hexdigest()
    if demands.is_graph:
        skews, sizes = np.transpose([part.sums for part in parts])
        entries = np.concatenate([part.row_entries for part in parts])
        largest = max(part.largest for part in parts)
        symmetric = abs(skews.sum()) <= 1e-6 * np.hypot.reduce(sizes)
        is_even = min(part.smallest for part in parts) == largest
        found = Survey(bounds, kept, digests, whole, None, None, entries, largest, symmetric)
        return replace(found, is_unweighted=is_even)
    sample = stack([part.sample for part in parts])
    if sample.shape[0] < min(sample_size(rows), kept.sum()) / 4 and share < 1:
        # Most rows were omitted, so a larger share of the others is needed.
        return survey(engine, rows, demands, glance, 8 * boost)
    moments = _pooled(kept, parts) if demands.standardize else None
    if is_narrowed := all(part.is_narrowed for part in parts):
        sample = sample.astype(np.float32)
    return Survey(bounds, kept, digests, whole, sample, moments, None, 0, True, is_narrowed)


def _digest(chunk: Chunk) -> bytes:
    if isinstance(chunk, np.ndarray):
        arrays = [chunk]
    else:
        arrays = [chunk.data, chunk.indices.astype(np.int64), chunk.indptr.astype(np.int64)]
    digest = xxh3_128(chunk.dtype.str.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.digest()


def _check_features(
    window: Any, start: int, share: float, demands: Demands, columns: tuple[str, ...] | None
) -> _Part:
    chunk = read(window)
    digest = _digest(chunk)
    chunk, numbers = demands.usable_rows(chunk, start, columns)
    # The sample follows neither the chunks, so that every format gives one result, nor the seed,
    # which a resumed run learns only from the fingerprint.
    picked = np.flatnonzero(np.abs(_scrambled(numbers)) <= share)
    moments = _moments(chunk) if demands.standardize and len(numbers) else None
    return _Part(digest, len(numbers), chunk[picked], moments, _can_narrow(chunk))


def _can_narrow(chunk: Chunk) -> bool:
    values = chunk if isinstance(chunk, np.ndarray) else chunk.data
    with np.errstate(over="ignore"):
        # The first row settles it for nearly all true float64.
        return not np.can_cast(values.dtype, np.float32) and all(
            (some.astype(np.float32) == some).all() for some in (values[:1], values)
        )


def _moments(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    # In units of the largest value, as the squares of some finite numbers are not finite.
    unit = max(abs(float(chunk.max())), abs(float(chunk.min())))
    unit = 1.0 if not unit or 1e-100 < unit < 1e100 else unit
    chunk = chunk if unit == 1 else chunk / unit
    mean = chunk.mean(axis=0, dtype=np.float64)
    if isinstance(chunk, np.ndarray):
        variance = chunk.var(axis=0, dtype=np.float64)
    else:
        variance = chunk.astype(np.float64).power(2).mean(axis=0) - mean**2
    return unit * mean, unit * np.sqrt(np.maximum(variance, 0))


def _pooled(kept: np.ndarray, parts: list[_Part]) -> tuple[np.ndarray, np.ndarray]:
    means, deviations = np.stack([part.moments for part in parts if part.moments], axis=1)
    shares = kept[kept > 0, None] / kept.sum()
    mean = (shares * means).sum(axis=0)
    return mean, np.hypot.reduce(np.sqrt(shares) * np.hypot(deviations, means - mean), axis=0)


def _check_graph(
    window: Any, start: int, share: float, demands: Demands, columns: tuple[str, ...] | None
) -> _Part:
    chunk = read(window)
    complete_rows(chunk, start, omit=False)
    refuse_negative(chunk, start)
    matrix = csr_array(chunk)
    weights = matrix.data.astype(np.float64)
    ends = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
    entries = np.diff(matrix.indptr).astype(np.int32)
    largest, smallest = float(weights.max(initial=0)), float(weights.min(initial=np.inf))
    sums = _skew(*ends, weights, start), float(norm(weights, check_finite=False))
    return _Part(
        _digest(chunk),
        chunk.shape[0],
        row_entries=entries,
        largest=largest,
        smallest=smallest,
        sums=sums,
    )


@njit(nogil=True, cache=True)
def _skew(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, start: int) -> float:
    """Σ wᵢⱼ·hᵢⱼ for a scrambled h that changes sign with i and j: 0 only if W is symmetric."""
    total = 0.0
    for place in range(len(indptr) - 1):
        row, part = np.uint64(start + place), 0.0
        for entry in range(indptr[place], indptr[place + 1]):
            column = np.uint64(indices[entry])
            bits = (min(row, column) << np.uint64(32) | max(row, column)) * _ODD
            bits = (bits ^ bits >> np.uint64(29)) * _ODD
            sign = np.int64(row > column) - np.int64(row < column)
            part += weights[entry] * (sign * (np.int64(bits) >> 11) * 2.0**-52)
        total += part
    return total


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """A fixed pseudo-random function of row numbers, between −1 and 1."""
    bits = (numbers.astype(np.uint32) + np.uint32(1)) * np.uint32(0x9E3779B1)
    for factor in (0x7FEB352D, 0x846CA68B):
        bits ^= bits >> 16
        bits *= np.uint32(factor)
    return bits.view(np.int32) * 2.0**-31
