"""Cell Ranger's matrices of genes by cells, read with cells as rows, and other .mtx files."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bigspectral.inputs.derived import name_rows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.formats.matrix_market import MatrixMarket
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import PIECE_BYTES, Rows
from bigspectral.inputs.selection import Opened, Selection


def as_cells(
    rows: Rows, barcodes: Sequence, genes: Sequence, symbols: Sequence, selection: Selection
) -> Opened:
    """Name the rows and columns. A gene goes by its symbol, unless others share that."""
    if selection.transpose:
        raise InputError(
            "Cell Ranger's matrix is already read with cells as rows, so leave out transpose=True. "
            "To cluster the genes, give feature_axis=0."
        )
    if len(barcodes) != rows.shape[0] or len(genes) not in (0, rows.shape[1]):
        raise InputError(
            f"The matrix has {rows.shape[0]:,} cells and {rows.shape[1]:,} genes, but "
            f"{len(barcodes):,} barcodes and {len(genes):,} features are listed with it."
        )
    counts = Counter(symbols)
    names = [s if counts[s] == 1 else gene for gene, s in zip(genes, symbols, strict=True)]
    rows.columns, rows.kind, rows.is_expression = tuple(names) or None, "features", True
    name_rows(rows, np.array(barcodes, object))
    return rows, selection


def _beside(matrix: Location, *names: str) -> Location | None:
    """The file that goes with this matrix, under the prefix that archives give all three."""
    if named := re.fullmatch(r"(.*)matrix\.mtx(\.gz)?", matrix.path):
        for path in (f"{named[1]}{name}{packed}" for name in names for packed in ("", ".gz")):
            if matrix.fs.exists(path):
                return matrix.at(path)
    return None


def _cells(location: Location | None) -> list[list[str]]:
    text = "".join(location.text_passages(PIECE_BYTES)) if location else ""
    return [line.split("\t") for line in text.splitlines() if line]


def open_mtx(location: Location, selection: Selection) -> Opened:
    selection.allow(location.name)
    matrix = MatrixMarket(location)
    barcodes = [line[0] for line in _cells(_beside(location, "barcodes.tsv"))]
    # Some other tools write the same three files with cells as rows already.
    if not barcodes or len(barcodes) == matrix.shape[0] != matrix.shape[1]:
        rows = matrix.rows()
        name_rows(rows, np.array(barcodes, object) if barcodes else None)
        return rows, selection
    features = _cells(_beside(location, "features.tsv", "genes.tsv"))
    genes, symbols = [line[0] for line in features], [line[:2][-1] for line in features]
    return as_cells(matrix.rows(transpose=True), barcodes, genes, symbols, selection)


def open_cell_ranger(location: Location, selection: Selection) -> Opened:
    matrix = _beside(location.at(f"{location.path}/matrix.mtx"), "matrix.mtx")
    assert matrix is not None
    if not _beside(matrix, "barcodes.tsv"):
        raise InputError(
            f"{location.name} has a matrix.mtx, but no barcodes.tsv to name its cells."
        )
    return open_mtx(matrix, selection)
