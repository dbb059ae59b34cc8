"""Which format a file has."""

import re
from pathlib import Path, PurePosixPath

from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import COMPRESSIONS, Location

_SUFFIXES = {
    ".zarr": "zarr",
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".h5ad", ".nc"], "hdf5"),
    ".npy": "npy",
    ".npz": "npz",
    ".idx": "idx",
    **dict.fromkeys([".mtx", ".mm"], "mtx"),
    **dict.fromkeys([".parquet", ".pq", ".parq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
}
_SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"\x89HDF|MATLAB 7\.3": "hdf5",
    rb"CDF[\x01\x02]": "netcdf3",
    rb"II[*+]\x00|MM\x00[*+]": "geotiff",
    rb"PAR1": "parquet",
    rb"%%?MatrixMarket": "mtx",
    rb"\x00\x00[\x08\x09\x0b-\x0e]": "idx",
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
CELL_RANGER_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?")


def detect_format(location: Location, default: str | None = None) -> str:
    """The format, from the file's first bytes, or failing that from its name."""
    suffixes = [suffix for suffix in location.suffixes if suffix not in COMPRESSIONS]
    named = _SUFFIXES.get("".join(suffixes[-1:]), default)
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
    if not (head := _head(location)):
        raise InputError(f"{location.name} is empty.")
    for signature, found in (_SIGNATURES | _UNREAD).items():
        if re.match(signature, head) and signature in _UNREAD:
            raise InputError(f"{location.name} is {found}.")
        if re.match(signature, head):
            return found
    if named is None and re.search(r"idx\d|ubyte", PurePosixPath(location.name).name):
        return "idx"
    if named is None:
        raise InputError(
            f"{location.name} is in no format that bigspectral reads: Zarr, HDF5, .h5ad, netCDF, "
            "GeoTIFF, .npy, .npz, IDX, Matrix Market, Parquet, CSV or TSV."
        )
    return named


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
    visible = [name for name in names if not re.search(r"(^|/)([._]|$)", name)]
    visible.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(40), name))
    return [
        path
        for path in (f"{root}/{name}" for name in visible)
        if _SUFFIXES.get(PurePosixPath(path).suffix.lower()) == "parquet"
        or _head(location.at(path)).startswith(b"PAR1")
    ]
