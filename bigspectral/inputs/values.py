"""From stored values to numbers, with NaN for what is missing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from bigspectral.inputs.errors import InputError

#: Some writers give attributes as text.
_NUMBER = r"-?\d+\.?\d*(?:[eE][-+]?\d+)?"
#: What netCDF leaves in values that were never written, by type.
_DEFAULT_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
_DEFAULT_FILLS |= {"i8": -9223372036854775806, "f4": 15 * 2**119, "f8": 15 * 2**119}


def number_type(dtype: Any) -> np.dtype:
    """The native-endian type in which these real numbers are read. SciPy has no float16."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: the input has type {dtype}.")
    if dtype.kind not in "biuf":
        raise InputError(f"The input holds values of type {dtype}, not numbers.")
    return float_type(dtype) if dtype.kind == "f" else dtype.newbyteorder("=")


def float_type(dtype: np.dtype) -> np.dtype:
    """The smallest float, of 32 bits or more, for these values and NaN."""
    return np.promote_types(dtype, np.float32)


@dataclass(frozen=True)
class Packing:
    """The CF conventions of an array: xarray applies its scaling, and this what is missing."""

    scaling: dict[str, Any]
    markers: list[Any]
    low: Any
    high: Any

    @classmethod
    def declared(
        cls, attributes: Mapping[str, Any], dtype: np.dtype, is_netcdf: bool = False
    ) -> Packing | None:
        """The packing that these attributes declare, if any."""

        def values(*names: str) -> list[Any]:
            given = [v for name in names for v in np.ravel(attributes.get(name, []))]
            words = (
                re.findall(_NUMBER, str(v)) if isinstance(v, str | bytes) else [v] for v in given
            )
            return [float(v) if isinstance(v, str) else v for v in chain(*words) if v is not None]

        markers = values("_FillValue", "missing_value", "nodata")
        if is_netcdf and "_FillValue" not in attributes and dtype.str[1:] in _DEFAULT_FILLS:
            markers.append(_DEFAULT_FILLS[dtype.str[1:]])
        scaling = {name: v for name in ("scale_factor", "add_offset") for v in values(name)}
        if attributes.get("_Unsigned") in ("true", b"true") and dtype.kind == "i":
            scaling["_Unsigned"] = "true"
        low, high = values("valid_range", "valid_min")[:1], values("valid_max", "valid_range")[-1:]
        markers = [marker for marker in markers if marker == marker]
        if not (scaling or markers or low or high):
            return None
        return cls(scaling, markers, *(low or [None]), *(high or [None]))

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        values = self._scaled(stored)
        values = values.astype(float_type(values.dtype))
        for marker in self.markers:
            # A float marker is written in double precision, whatever the array's own.
            marker = stored.dtype.type(marker) if stored.dtype.kind == "f" else marker
            values[stored == marker] = np.nan
        for limit, is_beyond in ((self.low, np.less), (self.high, np.greater)):
            # Limits are of stored values, except where writers give floats for packed integers.
            if isinstance(limit, np.floating) and stored.dtype.kind != "f":
                values[is_beyond(values, limit)] = np.nan
            elif limit is not None:
                kind = stored.dtype.str.replace("i", "u" if "_Unsigned" in self.scaling else "i")
                if kind != stored.dtype.str or stored.dtype.kind == "f":
                    limit = np.asarray(limit).astype(kind)
                values[is_beyond(stored.view(kind), limit)] = np.nan
        return values

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        if not self.scaling:
            return stored
        import xarray as xr

        dims = [str(axis) for axis in range(stored.ndim)]
        # In an integer type, or in single precision beside a large offset, steps would be lost.
        scaling = {
            name: value if name == "_Unsigned" else np.float64(value)
            for name, value in self.scaling.items()
        }
        return xr.decode_cf(xr.Dataset({"values": (dims, stored, scaling)}))["values"].values


def decoded_type(stored: Any, packing: Packing | None, is_masked: bool) -> np.dtype:
    dtype = number_type(stored)
    dtype = packing.unpack(np.zeros(1, dtype)).dtype if packing else dtype
    return float_type(dtype) if is_masked else dtype


def decode(values: Any, dtype: np.dtype, packing: Packing | None) -> np.ndarray:
    """Stored values as a C-ordered array of `dtype`, or of floats if some are masked."""
    plain = packing.unpack(np.asarray(values)) if packing else np.asarray(values)
    if np.ma.is_masked(values):
        dtype = float_type(dtype)
        plain = np.where(values.mask, dtype.type(np.nan), plain)
    return np.ascontiguousarray(plain, dtype)
