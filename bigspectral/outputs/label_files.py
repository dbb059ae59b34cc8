"""Label files: an array, or a table of id, label and confidence."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from bigspectral.blocks.per_row import RowValues
from bigspectral.inputs.errors import InputError
from bigspectral.interpret.cubes import as_dataset
from bigspectral.interpret.lineage import renumbered
from bigspectral.outputs.atomic import replacing
from bigspectral.outputs.map_files import MAP_SUFFIXES, check_map_format, write_map
from bigspectral.pipeline.ids import as_text
from bigspectral.pipeline.result import Grid

#: An Arrow array of ids, and the other columns by name, a range of rows at a time.
Batches = Iterator[tuple[Any, dict[str, np.ndarray]]]

# Rows written at a time, so that labels in a store are never whole in memory.
_BATCH = 1 << 16
#: How a label file of each format starts.
_STARTS = {".npy": b"\x93NUMPY", ".csv": b"id,label,", ".tsv": b"id\tlabel\t", ".parquet": b"PAR1"}
#: What a spreadsheet would run, even in quotes. Signed numbers and "@name" are harmless.
FORMULA = re.compile(r"\s*(?![-+]\d*(\.\d*)?\Z|[-+]\d+(\.\d*)?[eE][-+]?\d+\Z|@\w*\Z)[-+=@]")


@dataclass(frozen=True)
class Relabelled:
    """Labels that are looked up in a table a slice at a time. −1 stays."""

    labels: RowValues
    table: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return renumbered(self.labels[rows], self.table)


def check_label_format(path: str | os.PathLike) -> str:
    """The suffix, if labels can be written in that format."""
    suffix = Path(path).suffix.lower()
    if suffix not in (known := [*_STARTS, *MAP_SUFFIXES]):
        raise InputError(f"A label file's name must end in {', '.join(known)}; got {path}.")
    return suffix


def check_label_shape(path: str | os.PathLike | None, map_shape: Sequence[int] | None) -> None:
    """Refuse a map's format for rows that form no such map."""
    if path and (suffix := check_label_format(path)) in MAP_SUFFIXES:
        check_map_format(suffix, map_shape)


def is_label_file(path: str | os.PathLike) -> bool:
    """Whether a file exists and starts as `write_labels` would start it."""
    if not Path(path).is_file() or check_label_format(path) in MAP_SUFFIXES:
        return False
    with Path(path).open("rb") as file:
        return file.read(16).startswith(_STARTS[check_label_format(path)])


def write_labels(
    path: str | os.PathLike,
    labels: RowValues,
    confidence: RowValues,
    *,
    ids: Iterable[Any] | None = None,
    levels: dict[str, RowValues] | None = None,
    map_shape: Sequence[int] | None = None,
    grid: Grid | None = None,
    overwrite: bool = False,
) -> None:
    """Write .npy, in `map_shape` if given, a map on the `grid`, or a .csv, .tsv or .parquet table.

    `ids` are Arrow arrays, end to end; without them the rows are numbered from 0. `levels` are
    further columns of a table. Tables and .npy take a slice of rows at a time. The file appears
    only when it is complete.
    """
    suffix = check_label_format(path)
    columns = {"label": labels, "confidence": confidence, **(levels or {})}
    with replacing(path, overwrite) as draft:
        if suffix == ".npy":
            _write_array(draft, labels, tuple(map_shape or [len(labels)]))
        elif suffix in MAP_SUFFIXES:
            write_map(draft, as_dataset(labels[:], confidence[:], map_shape, grid))
        elif suffix == ".parquet":
            _write_parquet(draft, _batches(columns, ids))
        else:
            _write_text(draft, _batches(columns, ids), "," if suffix == ".csv" else "\t")


def _batches(columns: dict[str, RowValues], ids: Iterable[Any] | None) -> Batches:
    import pyarrow as pa

    n, stop = len(columns["label"]), 0
    if ids is None:
        ids = (pa.array(np.arange(i, min(i + _BATCH, n))) for i in range(0, n, _BATCH))
    for names in ids:
        rows = slice(stop, stop := stop + len(names))
        yield names, {name: values[rows] for name, values in columns.items()}


def _write_array(path: Path, labels: RowValues, shape: tuple[int, ...]) -> None:
    with path.open("wb") as file:
        header = {"descr": labels[:0].dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(labels), _BATCH):
            file.write(labels[start : start + _BATCH].tobytes())


def _write_parquet(path: Path, batches: Batches) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    first = next(batches)
    types = dict.fromkeys(first[1], pa.int32()) | {"confidence": pa.float32()}
    schema = pa.schema({"id": first[0].type, **types})
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for ids, columns in chain([first], batches):
            writer.write_table(pa.table({"id": ids, **columns}).cast(schema))


def _write_text(path: Path, batches: Batches, separator: str) -> None:
    import pyarrow as pa
    from pyarrow import csv

    first, n_formulas = next(batches), 0
    options = csv.WriteOptions(include_header=False, delimiter=separator)
    with path.open("wb") as file:
        file.write(separator.join(["id", *first[1]]).encode() + b"\n")
        for ids, columns in chain([first], batches):
            if not pa.types.is_integer(ids.type):
                cells = as_text(ids).tolist()
                marks = ["'" if FORMULA.match(name) else "" for name in cells]
                n_formulas += marks.count("'")
                ids = pa.array(map(add, marks, cells, strict=True), pa.large_string())
            confidence = pa.array(columns["confidence"], pa.float64()).cast(pa.decimal128(5, 4))
            csv.write_csv(pa.table({"id": ids, **columns, "confidence": confidence}), file, options)
    if n_formulas:
        warnings.warn(
            f"{n_formulas:,} ids would run as formulas in a spreadsheet, so each was written after "
            "an apostrophe. A .parquet label file keeps them exactly.",
            stacklevel=3,
        )
