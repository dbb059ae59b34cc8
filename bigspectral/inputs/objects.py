"""Which kind of object the user passed, and who reads it. No library is imported to find out."""

import sys
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bigspectral.inputs.binary import ReleasingMap
from bigspectral.inputs.dense import ArrayRows, Packing, find_feature_axis
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection
from bigspectral.inputs.sparse import CompressedRows


def _is(source: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return any(isinstance(source, getattr(loaded, name, ())) for name in classes)


def open_object(source: Any, selection: Selection) -> Rows:
    if _is(source, "zarr", "Array", "Group"):
        from bigspectral.inputs.formats.zarr_store import zarr_rows

        return zarr_rows(source, selection)
    if _is(source, "h5py", "Dataset", "Group"):
        from bigspectral.inputs.formats.hdf5 import hdf5_rows

        return hdf5_rows(source, selection)
    if _is(source, "pandas", "DataFrame"):
        from bigspectral.inputs.tables.frames import FrameRows

        return FrameRows(source, selection)
    if _is(source, "dask.dataframe", "DataFrame"):
        from bigspectral.inputs.tables.frames import dask_frame_rows

        return dask_frame_rows(source, selection)
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        from bigspectral.inputs.tables.arrow import ArrowRows

        return ArrowRows(source, selection)
    if issparse(source):
        selection.allow("a sparse matrix")
        find_feature_axis(source.shape, None, None)
        matrix = source.tocsr()
        return CompressedRows(matrix.data, matrix.indices, matrix.indptr, matrix.shape)
    selection.allow("an array", "feature_axis")
    dims = packing = None
    if _is(source, "xarray", "DataArray"):
        dims, packing = [str(dim) for dim in source.dims], Packing.declared(source.attrs)
        # Asking an array that is still in its file for `data` would load all of it.
        source = source.data if source.chunks else source.variable
    if _is(source, "dask.array", "Array"):
        from bigspectral.inputs.dask_rows import DaskRows

        return DaskRows(source, selection.feature_axis, dims=dims, packing=packing)
    return ArrayRows(_sliceable(source), selection.feature_axis, dims=dims, packing=packing)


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
