"""Which format a file has, and who reads it."""

import re
from importlib import import_module
from pathlib import Path, PurePosixPath

from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection

#: The module that defines `open_<format>`, imported only when a file needs it.
_READERS = {
    "zarr": "formats.zarr_store",
    "hdf5": "formats.hdf5",
    "npy": "formats.npy",
    "npz": "formats.npy",
    "idx": "formats.idx",
    "mtx": "formats.matrix_market",
    "parquet": "tables.parquet",
    "csv": "tables.delimited",
}
_SUFFIXES = {
    ".zarr": "zarr",
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".h5ad", ".nc"], "hdf5"),
    ".npy": "npy",
    ".npz": "npz",
    ".idx": "idx",
    **dict.fromkeys([".mtx", ".mm"], "mtx"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
}
_SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"\x89HDF": "hdf5",
    rb"PAR1": "parquet",
    rb"%%MatrixMarket": "mtx",
    rb"\x00\x00[\x08\x09\x0b-\x0e]": "idx",
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}


def detect_format(location: Location) -> str:
    """The format, from the file's first bytes, or failing that from its name."""
    suffixes = location.suffixes
    suffix = next((s for s in reversed(suffixes) if s not in (*COMPRESSIONS, ".zip")), "")
    named = _SUFFIXES.get(suffix)
    if not location.is_local and named == "zarr":
        return "zarr"  # A web server may know nothing of the folder itself.
    try:
        info = location.fs.info(
            str(Path(location.path).resolve()) if location.is_local else location.path
        )
    except (FileNotFoundError, NotADirectoryError):
        raise location.missing() from None
    if info["type"] == "directory":
        return _folder_format(location)
    if info["type"] != "file":
        raise InputError(f"{location.name} is not a regular file. Save its contents to one first.")
    with location.open() as file:
        head = file.read(16)
    if not head:
        raise InputError(f"{location.name} is empty.")
    for signature, found in _SIGNATURES.items():
        if re.match(signature, head):
            return found
    if named is None and re.search(r"idx\d|ubyte", PurePosixPath(location.name).name):
        return "idx"
    if named is None:
        raise InputError(
            f"{location.name} is in no format that bigspectral reads: Zarr, HDF5, .h5ad, .npy, "
            ".npz, IDX, Matrix Market, Parquet, CSV or TSV."
        )
    return named


def _folder_format(location: Location) -> str:
    markers = ("zarr.json", ".zarray", ".zgroup")
    if any(location.fs.exists(f"{location.path}/{marker}") for marker in markers):
        return "zarr"
    if parquet_files(location):
        return "parquet"
    raise InputError(f"{location.name} is a folder with neither a Zarr store nor Parquet files.")


def parquet_files(location: Location) -> list[str]:
    """The Parquet files in and below a folder, in sorted order, without writers' own files."""
    found = []
    for path in sorted(location.fs.find(location.path)):
        parts = PurePosixPath(path).relative_to(location.path).parts
        is_hidden = any(part.startswith((".", "_")) for part in parts)
        if not is_hidden and path.lower().endswith((".parquet", ".pq", ".parq")):
            found.append(path)
    return found


def open_file(location: Location, selection: Selection) -> Rows:
    with location.reading():
        found = detect_format(location)
        reader = import_module(f"bigspectral.inputs.{_READERS[found]}")
        return getattr(reader, f"open_{found}")(location, selection)
