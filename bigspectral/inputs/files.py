"""The formats of files, and which one a file has."""

import re
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from natsort import natsorted

from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import COMPRESSIONS, Location
from bigspectral.inputs.selection import Opened, Selection


class Format(NamedTuple):
    #: The module that defines `open_<format>`. It is imported only when a file needs it.
    module: str
    #: Patterns for the end of a file's name, and for its first bytes.
    ending: str | None = None
    signature: bytes | None = None


_FORMATS = {
    "zarr": Format("formats.zarr_store", r"\.zarr"),
    "hdf5": Format("formats.hdf5", r"\.(h5|hdf5?|h5ad|nc)", rb"\x89HDF|MATLAB 7\.3"),
    "netcdf3": Format("formats.xarray_data", None, rb"CDF[\x01\x02]"),
    "geotiff": Format("formats.geotiff", None, rb"II[*+]\x00|MM\x00[*+]"),
    "npy": Format("formats.npy", r"\.npy", rb"\x93NUMPY"),
    "npz": Format("formats.npy", r"\.npz"),
    "mtx": Format("formats.cell_ranger", r"\.(mtx|mm)", rb"%%?MatrixMarket"),
    "cell_ranger": Format("formats.cell_ranger"),
    "parquet": Format("tables.parquet", r"\.(parquet|pq|parq)", rb"PAR1"),
    "csv": Format("tables.delimited", r"\.(csv|tsv|tab|txt)"),
    "idx": Format("formats.idx", r"\.idx|(idx\d|ubyte).*", rb"\x00\x00[\x08\x09\x0b-\x0e]"),
}
_UNREAD = {
    rb"MATLAB 5": "a MATLAB file older than 7.3. Save it with -v7.3",
    rb"CDF\x05": "netCDF's CDF-5. Convert it with nccopy -k nc4",
}
#: Tables that keep deleted rows in their Parquet files, and the paths that give them away.
_LOGGED_TABLES = {
    "Delta Lake": r"(^|/)_delta_log/",
    "Hudi": r"(^|/)\.hoodie/",
    "Iceberg": r"(^|/)metadata/.*metadata\.json$",
}


def open_file(location: Location, selection: Selection) -> Opened:
    found = detect_format(location)
    reader = import_module(f"bigspectral.inputs.{_FORMATS[found].module}")
    return getattr(reader, f"open_{found}")(location, selection)


def detect_format(location: Location, default: str | None = None) -> str:
    """The format, from the file's first bytes, or failing that from its name."""
    named = _by_name(location.name) or default
    if not location.is_local and named == "zarr":
        return "zarr"  # A web server may know nothing of the folder itself.
    try:
        info = location.fs.info(
            Path(location.path).resolve() if location.is_local else location.path
        )
    except FileNotFoundError, NotADirectoryError:
        raise location.missing() from None
    if info["type"] == "directory":
        return _folder_format(location)
    if info["type"] != "file":
        raise InputError(f"{location.name} is not a regular file. Save its contents to one first.")
    if not (head := _head(location)):
        raise InputError(f"{location.name} is empty.")
    for signature, unread in _UNREAD.items():
        if re.match(signature, head):
            raise InputError(f"{location.name} is {unread}.")
    if not (found := _by_signature(head) or named):
        raise InputError(
            f"{location.name} is in no format that bigspectral reads: Zarr, HDF5, .h5ad, netCDF, "
            "GeoTIFF, .npy, .npz, IDX, Matrix Market, Parquet, CSV or TSV."
        )
    return found


def _by_name(path: str) -> str | None:
    file = PurePosixPath(path.lower())
    name = file.stem if file.suffix in COMPRESSIONS else file.name
    return next(
        (n for n, f in _FORMATS.items() if f.ending and re.search(f"({f.ending})$", name)), None
    )


def _by_signature(head: bytes) -> str | None:
    return next(
        (n for n, f in _FORMATS.items() if f.signature and re.match(f.signature, head)), None
    )


def _head(location: Location) -> bytes:
    with location.open() as file:
        return file.read(16)


def _folder_format(location: Location) -> str:
    def holds(*names: str) -> bool:
        return any(location.fs.exists(f"{location.path}/{name}") for name in names)

    if holds("zarr.json", ".zarray", ".zgroup"):
        return "zarr"
    if holds("matrix.mtx", "matrix.mtx.gz"):
        return "cell_ranger"
    if parquet_files(location):
        return "parquet"
    raise InputError(
        f"{location.name} is a folder with no Zarr store, Parquet files or Cell Ranger matrix."
    )


def parquet_files(location: Location) -> list[str]:
    """The Parquet files in and below a folder, with the numbers in their paths in order."""
    root = location.path.rstrip("/")
    names = [path[len(root) + 1 :] for path in location.fs.find(root)]
    for table, pattern in _LOGGED_TABLES.items():
        if any(re.search(pattern, name) for name in names):
            raise InputError(
                f"{location.name} is a table of {table}, whose files also hold deleted rows. "
                "Read it with its own library, and pass the data frame or save plain Parquet."
            )
    # Writers' own files start with . or _, and object stores mark a folder with a final slash.
    paths = natsorted(f"{root}/{name}" for name in names if not re.search(r"(^|/)([._]|$)", name))
    return [
        p for p in paths if _by_name(p) == "parquet" or _head(location.at(p)).startswith(b"PAR1")
    ]
