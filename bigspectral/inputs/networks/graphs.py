"""From whatever holds a network to `Rows`."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigspectral.blocks.scratch import current_folder
from bigspectral.inputs.derived import derive, name_rows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.files import detect_format
from bigspectral.inputs.location import Location
from bigspectral.inputs.matrix_kinds import repaired, resembles_edges
from bigspectral.inputs.networks import edge_lists
from bigspectral.inputs.networks.edge_lists import EdgeColumns
from bigspectral.inputs.networks.edges import Edges, edge_matrix
from bigspectral.inputs.objects import is_arrow_table, is_instance
from bigspectral.inputs.opening import open_rows
from bigspectral.inputs.rows import Reopening, Rows, View
from bigspectral.inputs.sparse import mirrored_entries, sorted_rows


def open_graph(
    source: Any,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    weight_column: str | int | bool | None = None,
    *,
    header: bool | None = None,
    key: str | None = None,
    storage_options: dict[str, Any] | None = None,
) -> Rows:
    """Open a network for `fit`, which then needs no `affinity`. Its `ids` are the nodes' names.

    A pair of nodes is one edge, however often and in whichever direction it is listed. Its weight
    is the sum of the weights listed for it, or 1 if there are none. Self edges are left out.

    Parameters
    ----------
    source
        An edge list (a text or Parquet file, a data frame, or a list of tuples), a networkx or
        igraph graph, or a matrix. A rectangular matrix joins its rows to its columns.
    source_column, target_column
        The columns of an edge's ends, by name or by position from 0. By default those with such
        names, or else the first two.
    weight_column
        The column or edge attribute of the weights; False for none. By default the one called
        `weight`, or the third of three columns that have no names.
    header, key, storage_options
        As for `open_rows`.

    Examples
    --------
    >>> open_graph([("ada", "bo"), ("bo", "cy"), ("bo", "ada")]).ids(0, 3).tolist()
    ['ada', 'bo', 'cy']
    """
    options = EdgeColumns(source_column, target_column, weight_column, header)
    rows = _open(source, options, key, storage_options)
    rows.kind, rows.is_network, rows.scratch_folder = "affinity", True, current_folder()
    return rows


def _open(source: Any, options: EdgeColumns, key: str | None, storage: dict | None) -> Rows:
    if isinstance(source, str | os.PathLike):
        location = Location(source, storage)
        with location.reading():
            found = detect_format(location, default="csv")
            if found in ("csv", "parquet"):
                read = edge_lists.text_edge_list if found == "csv" else edge_lists.parquet_edge_list
                rows = read(location, options)
                rows.origin = {"source": location.origin}
                rows.reopen = Reopening(_open, location.address, options, key, storage)
                return rows
    elif is_instance(source, "networkx", "Graph") or is_instance(source, "igraph", "Graph"):
        return _from_object(source, options.weight)
    elif (frames := _edge_frames(source, options)) is not None:
        return edge_lists.frame_edge_list(frames, options)
    return _from_matrix(open_rows(source, key, storage_options=storage), options)


def _edge_frames(source: Any, options: EdgeColumns) -> Callable[[], Iterable[Any]] | None:
    """If the object is a table of edges and not a matrix: what yields it as pandas frames."""
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        is_matrix = len(source) == source.shape[1] and set(source.index) == set(source.columns)
        # Two or three edges in a frame without labels are square by chance.
        is_matrix &= len(source) > 3 or list(source.index) != list(range(len(source)))
        return None if is_matrix and options == EdgeColumns() else lambda: [source]
    if is_instance(source, "dask.dataframe", "DataFrame"):
        is_matrix = options == EdgeColumns() and 3 < source.shape[1] == len(source)
        return None if is_matrix else lambda: (part.compute() for part in source.partitions)
    if is_arrow_table(source):
        return lambda: [
            pa.table(source).to_pandas(ignore_metadata=True, types_mapper=pd.ArrowDtype)
        ]
    has_names = isinstance(source, np.ndarray) and source.dtype.kind in "OU"
    if has_names or (isinstance(source, list) and all(isinstance(e, tuple) for e in source[:1])):
        return partial(list, [pd.DataFrame(source, copy=False)])
    return None


def _from_object(graph: Any, weight: str | int | bool | None) -> Rows:
    attribute = "weight" if weight is None else weight
    if is_instance(graph, "igraph", "Graph"):
        names = graph.vs["name"] if "name" in graph.vs.attributes() else range(graph.vcount())
        pairs = graph.get_edgelist()
        values = graph.es[attribute] if attribute in graph.es.attributes() else []
    else:
        names = list(graph)
        numbers = {node: number for number, node in enumerate(names)}
        edges = list(graph.edges(data=attribute or None))
        pairs = [(numbers[edge[0]], numbers[edge[1]]) for edge in edges]
        values = [edge[2] for edge in edges] if attribute else []
    weights = None
    if any(value is not None for value in values):
        weights = np.array([1 if value is None else value for value in values], float)
    elif weight and pairs:
        raise InputError(f"No edge of the graph has the attribute {weight!r}.")
    are_numbers = all(isinstance(name, int | np.integer) for name in names)
    ids = np.array(names, np.int64) if are_numbers else np.array(list(map(str, names)), object)
    if not len(ids):
        raise InputError("The graph has no nodes.")
    sources, targets = map(pa.array, np.array(pairs, np.int64).reshape(-1, 2).T)
    batch = Edges(sources, targets, weights, lambda i: f"The edge {ids[list(pairs[i])].tolist()}")
    return edge_matrix([batch], "The graph", ids)


def _from_matrix(rows: Rows, options: EdgeColumns) -> Rows:
    if options != EdgeColumns():
        if rows.nnz is not None:
            raise InputError("A sparse matrix has no columns of nodes or weights to choose.")
        return edge_lists.frame_edge_list(partial(_as_frames, rows), options)
    if rows.kind not in (None, "affinity") and rows.shape[0] == rows.shape[1]:
        raise InputError(f"The input holds {rows.kind}, not the weights of a network.")
    if rows.shape[0] == rows.shape[1]:
        return View(repaired(rows))
    if resembles_edges(rows):
        raise InputError(
            "The matrix could be an edge list or a bipartite graph. For an edge list, give "
            "source_column=0. For a bipartite graph, pass a sparse matrix."
        )
    return derive(_bipartite, rows)


def _as_frames(rows: Rows) -> Iterable[Any]:
    import pandas as pd

    return (pd.DataFrame(chunk, columns=rows.columns, copy=False) for _, chunk in rows.pieces())


def _bipartite(matrix: Rows) -> Rows:
    """The graph whose nodes are the matrix's rows and then its columns."""
    n, d = matrix.shape
    rows = sorted_rows(mirrored_entries(matrix, n), (n + d, n + d), matrix.dtype)
    ids = matrix.ids(0, n)
    if ids is not None or matrix.columns:
        down = (f"row {number}" for number in range(n)) if ids is None else map(str, ids)
        across = matrix.columns or (f"column {number}" for number in range(d))
        name_rows(rows, np.array([*down, *across], object))
    return rows
