"""Maps of labels as netCDF and GeoTIFF, with their coordinates and reference system."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bigspectral.inputs.errors import InputError, require

if TYPE_CHECKING:
    import xarray as xr

MAP_SUFFIXES = (".nc", ".tif", ".tiff")

_ACROSS = re.compile(r"[nr]?(x|lon)|longitude|easting|west_east", re.IGNORECASE)


def check_map_format(suffix: str, shape: Sequence[int] | None) -> None:
    if not shape:
        raise InputError(
            f"A {suffix} file holds the map of a cube, and these rows are not one. "
            "Give feature_axis=NAME, or write a table."
        )
    if suffix != ".nc":
        require("rioxarray", "rasters", "Writing GeoTIFF")
        if len(shape) > 3:
            raise InputError(f"A GeoTIFF holds three axes, and this map has {len(shape)}. Use .nc.")


def write_map(path: Path, found: xr.Dataset) -> None:
    """netCDF gets the confidence too. In a GeoTIFF, −1 is marked as no data."""
    if path.suffix.lower() == ".nc":
        found.to_netcdf(path)
        return
    from rasterio.errors import NotGeoreferencedWarning

    labels = found["labels"]
    *others, y, x = labels.dims
    if _ACROSS.fullmatch(str(y)):
        x, y = y, x
    labels = labels.transpose(*others, y, x).rio.write_nodata(-1).rio.set_spatial_dims(x, y)
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        labels.rio.to_raster(path, driver="GTiff", compress="deflate", tiled=True)
