"""Which kind of object the user passed, and who reads it. No library is imported to find out."""

import sys
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bigspectral.inputs.binary import ReleasingMap
from bigspectral.inputs.dense import array_rows, find_feature_axis
from bigspectral.inputs.selection import Opened, Selection
from bigspectral.inputs.sparse import CompressedRows

#: By library and class: the module and the function that open it.
_READERS = {
    ("zarr", "Array", "Group"): ("formats.zarr_store", "zarr_rows"),
    ("h5py", "Dataset", "Group"): ("formats.hdf5", "hdf5_rows"),
    ("xarray", "DataArray", "Dataset"): ("formats.xarray_data", "xarray_rows"),
    ("pandas", "DataFrame"): ("tables.frames", "frame_rows"),
    ("dask.dataframe", "DataFrame"): ("tables.frames", "dask_frame_rows"),
}


def is_instance(source: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return any(isinstance(source, getattr(loaded, name, ())) for name in classes)


def is_arrow_table(source: Any) -> bool:
    return hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")


def open_object(source: Any, selection: Selection) -> Opened:
    if is_instance(source, "anndata", "AnnData"):
        from bigspectral.inputs.formats.annotated import anndata_rows

        return anndata_rows(source, selection, open_object)
    if is_instance(source, "anndata.abc", "CSRDataset", "CSCDataset"):
        source = source.group
    for classes, (module, function) in _READERS.items():
        if is_instance(source, *classes):
            reader = import_module(f"bigspectral.inputs.{module}")
            return getattr(reader, function)(source, selection)
    if is_arrow_table(source):
        from bigspectral.inputs.tables.arrow import arrow_rows

        return arrow_rows(source, selection)
    selection.allow("an array")
    if issparse(source):
        find_feature_axis(source.shape, None)
        matrix = source.tocsr()
        return CompressedRows(matrix.data, matrix.indices, matrix.indptr, matrix.shape), selection
    if is_instance(source, "dask.array", "Array"):
        from bigspectral.inputs.dask_rows import DaskRows

        axes = find_feature_axis(source.shape, selection.feature_axis)
        return DaskRows(source, axes), replace(selection, feature_axis=None)
    return array_rows(_sliceable(source), selection)


def _sliceable(source: Any) -> Any:
    lazy = hasattr(source, "shape") and hasattr(source, "__getitem__")
    if lazy and not isinstance(source, np.ndarray):
        return source
    array = source if np.ma.isMaskedArray(source) else np.asarray(source)
    if array.dtype.kind in "OUS":
        from sklearn.utils import check_array

        # scikit-learn's conversion, and its words for what cannot be converted.
        return check_array(array, ensure_all_finite=False, allow_nd=True)
    return array if np.ma.isMaskedArray(array) else ReleasingMap.around(array)
