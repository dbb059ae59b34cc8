"""The multigrid preconditioner: an approximate L⁻¹ applied to a block of vectors at once."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Blocks, Engine, Held, Values
from bigspectral.graph.blocked import extended
from bigspectral.graph.contraction import Contraction
from bigspectral.graph.graph_blocks import Aggregates, GraphBlock
from bigspectral.numerics.groups import group_sums
from bigspectral.spectrum import laplacian
from bigspectral.spectrum.direct import dense_eigenpairs
from bigspectral.spectrum.laplacian import Diagonal

# Piecewise-constant vectors overstate a smooth vector's energy, so their correction is too small.
_OVERCORRECTION = 1.4
# If levels shrink this fast, those from this depth on are visited twice: a W-cycle. Low-dimensional
# graphs need it and can afford it. It is all levels or none, since overcorrections that pile up
# over single visits would make a second visit diverge.
_REVISIT_SHRINKAGE = 2.8
_REVISIT_DEPTH = 2
# A level is smoothed only if it is this much smaller than the last that was, which keeps a cycle's
# cost under twice the finest level's however slowly the levels shrink.
_SMOOTHED_SHRINKAGE = 2


@dataclass(frozen=True)
class Multigrid:
    """A hierarchy with each level's diagonal and the coarsest level's eigenpairs."""

    engine: Engine
    levels: list[Contraction]
    #: About how many vectors it is applied to.
    width: int
    diagonals: list[Blocks[Diagonal]]
    coarse_values: np.ndarray
    coarse_vectors: np.ndarray

    @classmethod
    def of(cls, engine: Engine, levels: list[Contraction], width: int) -> Multigrid:
        diagonals = [
            engine.map(laplacian.diagonal, lv.fine.blocks) if lv.fine.has_edges else []
            for lv in levels
        ]
        return cls(engine, levels, width, diagonals, *dense_eigenpairs(levels[-1].coarse))

    @property
    def revisits(self) -> bool:
        first, last = self.levels[0].fine, self.levels[len(self.levels) // 2].coarse
        return last.n_entries * _REVISIT_SHRINKAGE ** (len(self.levels) // 2 + 1) < first.n_entries

    def _is_smoothed(self, depth: int) -> bool:
        last = np.inf
        for level in self.levels[: depth + 1]:
            fine = level.fine
            if is_smaller := fine.has_edges and fine.n_entries * _SMOOTHED_SHRINKAGE < last:
                last = fine.n_entries
        return is_smaller

    def solve(self, b: Blocks[Values], floors: np.ndarray, depth: int = 0) -> Blocks[Values]:
        """About L⁻¹·b: correct on the coarser level, then smooth on this one.

        For each column, coarse eigenvalues are raised to at least its entry of `floors`.
        """
        if depth == len(self.levels):
            rhs = b[0].load().x
            weights = (
                self.coarse_vectors.T
                @ rhs
                / np.maximum(self.coarse_values[:, None], floors + 1e-15)
            )
            return [Held(Values((self.coarse_vectors @ weights).astype(rhs.dtype)))]
        level = self.levels[depth]
        coarse_b = level.down(self.engine, self.engine.map(_restrict, b, level.groups))
        coarse_x = self.solve(coarse_b, floors, depth + 1)
        is_inner = _REVISIT_DEPTH <= depth + 1 < len(self.levels)
        if self.revisits and is_inner and level.coarse.has_edges:
            coarse_x = self._improve(coarse_x, coarse_b, floors, depth + 1)
        if not self._is_smoothed(depth):
            return self.prolong(coarse_x, depth)
        return self._smooth(self.prolong(coarse_x, depth, _OVERCORRECTION), b, depth)

    def prolong(self, x: Blocks[Values], depth: int, factor: float = 1.0) -> Blocks[Values]:
        """Vectors of level depth + 1, carried to level depth."""
        level = self.levels[depth]
        return self.engine.map(_prolong, level.up(x), level.groups, factor=factor)

    def operands(self, x: Blocks[Values], depth: int) -> tuple[Iterable, ...]:
        """The columns of a task that applies L: graph, diagonal, vectors and their halo."""
        graph = self.levels[depth].fine
        return graph.blocks, self.diagonals[depth], x, graph.halos(x, row_bytes=4 * self.width)

    def _smooth(self, x: Blocks[Values], b: Blocks[Values], depth: int) -> Blocks[Values]:
        return self.engine.map(_smooth, *self.operands(x, depth), b)

    def _improve(
        self, x: Blocks[Values], b: Blocks[Values], floors: np.ndarray, depth: int
    ) -> Blocks[Values]:
        rest = self.engine.map(_remainder, *self.operands(x, depth), b)
        return self.engine.map(_add, x, self.solve(rest, floors, depth))


def _restrict(vectors: Values, groups: Aggregates) -> Values:
    x = vectors.x
    return Values(group_sums(x, groups.group, int(groups.count)).astype(x.dtype))


def _prolong(coarse: Values, groups: Aggregates, factor: float) -> Values:
    x = coarse.x
    # The extra row of zeros is what a dropped row's group −1 finds.
    padded = np.concatenate([x * factor, np.zeros((1, x.shape[1]), x.dtype)])
    return Values(padded.take(groups.group, axis=0, mode="wrap"))


def _smooth(
    block: GraphBlock, diag: Diagonal, vectors: Values, halo: Iterable, rhs: Values
) -> Values:
    x = extended(block, vectors.x, halo)
    for direction in (1, -1):
        laplacian.sweep(block, diag, x, rhs.x, direction)
    return Values(x[: len(rhs.x)])


def _remainder(
    block: GraphBlock, diag: Diagonal, vectors: Values, halo: Iterable, rhs: Values
) -> Values:
    out = laplacian.product(block, diag, extended(block, vectors.x, halo))
    return Values(np.subtract(rhs.x, out, out=out))


def _add(first: Values, second: Values) -> Values:
    return Values(first.x + second.x)
