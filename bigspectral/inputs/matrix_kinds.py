"""What a matrix is, whatever it was given as, and the repairs that have only one meaning."""

import re
from itertools import chain
from typing import Literal

import numpy as np
from scipy.linalg import helmert
from scipy.sparse import csr_array

from bigspectral.inputs.derived import Mapped, derive, transposed, with_columns
from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.rows import Chunk, Kind, Rows, View
from bigspectral.inputs.sparse import mirrored_entries, sorted_rows

#: What the two columns of an edge list are usually called.
SOURCE = re.compile(r"(source|src|from)[\W_]?(node)?[\W_]?(id)?|(node|id|vertex)[\W_]?[1a]", re.I)
TARGET = re.compile(r"(target|dst|to)[\W_]?(node)?[\W_]?(id)?|(node|id|vertex)[\W_]?[2b]", re.I)

#: A negative value this small, as a share of its row's largest, is a rounding error.
_ROUNDING = 1e-4
# What is read to judge a matrix, which keeps that quick. In a tiny one, any pattern may be chance.
_SAMPLE_ROWS = 100
_FEWEST_JUDGED = 10
_SAMPLE_EDGES = 50_000


def repaired(rows: Rows) -> Rows:
    """A square matrix with its columns in its rows' order, both triangles, and no rounding."""
    rows = _matched_by_name(rows)
    if (side := _only_side(rows)) is not None:
        rows = derive(_completed, rows, side)
    return without_rounding(rows)


def _matched_by_name(rows: Rows) -> Rows:
    if (across := rows.columns or rows.headings) is None:
        return rows
    ids = rows.ids(0, rows.shape[0])
    down = tuple(map(str, range(rows.shape[0]) if ids is None else ids))
    places = {name: place for place, name in enumerate(across)}
    if down == across or places.keys().isdisjoint(down):
        return rows
    if len(places) == len(down) and places.keys() == set(down):
        return derive(with_columns, rows, [places[name] for name in down])
    # Names that a program has tidied on one axis, as R does, are still in their places.
    if ids is None or all(places.get(name, place) == place for place, name in enumerate(down)):
        return rows
    odd = sorted(places.keys() ^ set(down))
    problem = f"only one axis has {listed(odd, 5)}" if odd else "some are repeated"
    raise InputError(
        "The matrix names its rows and columns in different orders, "
        f"and the names cannot be matched: {problem}."
    )


def _only_side(rows: Rows) -> int | None:
    """1 if all values off the diagonal lie above it, and −1 if below."""
    sides: set[int] = set()
    # A few rows from the middle nearly always settle it.
    middle = rows.shape[0] // 2
    for start, chunk in chain(
        [(middle, rows.read(middle, min(middle + 4, rows.shape[0])))], rows.pieces()
    ):
        lines, columns = (abs(chunk) > 0).nonzero()
        offsets = columns - lines - start
        sides |= {side for side in (1, -1) if (side * offsets > 0).any()}
        if len(sides) == 2:
            return None
    return sides.pop() if sides else None


class _DenseCompleted(View):
    def __init__(self, source: Rows, side: int) -> None:
        super().__init__(source)
        self.side, self.mirror = side, transposed(source)
        self.scratch_bytes = self.mirror.scratch_bytes

    def read(self, start: int, stop: int) -> np.ndarray:
        chunk = self.source.read(start, stop)
        lines = np.arange(start, start + len(chunk))
        is_given = (np.greater if self.side > 0 else np.less)(range(self.shape[1]), lines[:, None])
        chunk = np.where(is_given, chunk, self.mirror.read(start, stop))
        chunk[lines - start, lines] = np.nan_to_num(chunk[lines - start, lines], posinf=np.inf)
        return chunk

    def read_memory(self, n_rows: int) -> int:
        return 3 * super().read_memory(n_rows)

    def lazy(self, start: int, stop: int) -> None:
        return None


def _completed(source: Rows, side: int) -> Rows:
    if source.nnz is None:
        return _DenseCompleted(source, side)
    rows = sorted_rows(mirrored_entries(source), source.shape, source.dtype)
    rows.columns, rows.kind, rows.read_ids = source.columns, source.kind, source.read_ids
    return rows


def without_rounding(rows: Rows) -> Rows:
    """Affinities or distances in which what rounding took below zero is zero."""
    return derive(Mapped, rows, _clipped, rows.shape[1]) if rows.dtype.kind == "f" else rows


def _clipped(chunk: Chunk) -> Chunk:
    if isinstance(chunk, np.ndarray):
        if not chunk.min(initial=0) < 0:
            return chunk
        floors = -_ROUNDING * chunk.max(axis=1, keepdims=True)
        return np.where((chunk < 0) & (chunk >= floors), 0, chunk)
    if not chunk.data.min(initial=0) < 0:
        return chunk
    floors = -_ROUNDING * np.repeat(chunk.max(axis=1).toarray(), np.diff(chunk.indptr))
    data = np.where((chunk.data < 0) & (chunk.data >= floors), 0, chunk.data)
    return csr_array((data, chunk.indices, chunk.indptr), chunk.shape)


def _dense(chunk: Chunk) -> np.ndarray:
    return np.asarray(chunk if isinstance(chunk, np.ndarray) else chunk.toarray(), float)


def _spread(rows: Rows, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, rows.shape[0] - 1, count).astype(int))


def _among(rows: Rows, numbers: np.ndarray) -> np.ndarray:
    """The square part of the matrix that relates these rows."""
    parts = np.array_split(numbers, -(-len(numbers) // 8))
    return np.concatenate([_dense(rows.take(part)[:, numbers]) for part in parts])


def evident_kind(rows: Rows) -> Kind | None:
    """Whether a full square matrix plainly holds distances, or plainly affinities.

    A zero diagonal does not tell, as many affinities have one. But once rows and columns are
    centred, clusters show as large negative eigenvalues of distances and positive ones of
    affinities.
    """
    n = rows.shape[0]
    if n < _FEWEST_JUDGED or (rows.nnz is not None and rows.nnz < 0.9 * n * (n - 1)):
        return None
    part = _among(rows, _spread(rows, _SAMPLE_ROWS))
    if not np.isfinite(part).all() or not part.max() > 0:
        return None
    part, basis = part / part.max(), helmert(len(part))
    values = np.linalg.eigvalsh(basis @ (part + part.T) @ basis.T)
    if (part.diagonal() >= part.max(axis=1) - _ROUNDING).all() and _falls_away(-values):
        return "affinity"
    is_full = np.count_nonzero(part) >= 0.8 * (part.size - len(part))
    is_hollow = part.diagonal().max() <= 10 * _ROUNDING
    return "distances" if is_full and is_hollow and _falls_away(values) else None


def _falls_away(values: np.ndarray) -> bool:
    """Whether the values that stand out from the rest are all negative."""
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    return bool(high < -0.2 * low and middle - low > max(3 * (high - middle), abs(middle)))


def is_pairwise(rows: Rows) -> bool:
    """Whether the matrix relates rows to rows: it is square, symmetric and not negative."""
    if rows.shape[0] != rows.shape[1] or rows.shape[0] < 4:
        return False
    seeds = _spread(rows, _SAMPLE_ROWS // 4)
    # With the rows that they point to, since few pairs of a sparse graph hold anything.
    linked = [np.flatnonzero(_dense(rows.read(seed, seed + 1)))[-3:] for seed in seeds.tolist()]
    part = _among(rows, np.unique(np.concatenate([seeds, *linked])))
    off_diagonal = part[~np.eye(len(part), dtype=bool)]
    if not part.min() >= -_ROUNDING * part.max() or not off_diagonal.any() or not np.ptp(part):
        return False
    return np.allclose(part, part.T, rtol=1e-4, atol=1e-6 * part.max())


def resembles_edges(rows: Rows) -> Literal["surely", "perhaps"] | None:
    """Whether the rows are edges. Points with whole coordinates can look much the same."""
    if rows.nnz is not None or rows.shape[1] not in (2, 3) or rows.map_shape:
        return None
    ends = rows.read(0, _SAMPLE_EDGES)[:, :2].astype(float)
    if not (np.isfinite(ends) & (ends >= 0) & (ends == np.round(ends))).all():
        return None
    if rows.columns and SOURCE.fullmatch(rows.columns[0]) and TARGET.fullmatch(rows.columns[1]):
        return "surely"
    first, second = (np.unique(column) for column in ends.T)
    # The start of a long sorted list reaches few of its own sources.
    least = 0.3 if len(ends) == rows.shape[0] else 0.02
    is_shared = len(np.intersect1d(first, second)) >= least * min(len(first), len(second))
    is_reused = len(np.union1d(first, second)) <= 1.5 * len(ends)
    if not (is_shared and is_reused) or len(np.unique(ends @ [1, 1j])) < 0.95 * len(ends):
        return None
    # A cloud of points that comes near the diagonal lies on it too. Edges avoid it.
    gaps = ends[:, 0] - ends[:, 1]
    n_on, n_near = (gaps == 0).sum(), ((gaps != 0) & (np.abs(gaps) <= 2)).sum()
    is_one_sided = ((gaps > 0).all() or (gaps < 0).all()) and ends.min() <= 1 and len(ends) > 5
    # Of the edges whose target has been read as a source, nearly all come back.
    inner = ends[np.isin(ends[:, 1], first)]
    is_mirrored = np.isin(inner @ [1j, 1], ends @ [1, 1j]).sum() > max(0.9 * len(inner), 5)
    if not n_on and (n_near >= 40 or is_one_sided or is_mirrored):
        return "surely"
    return "perhaps" if len(ends) >= 30 and not n_on < n_near < 8 * n_on else None
