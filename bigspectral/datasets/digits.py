"""Handwritten digits."""

import gzip
import hashlib
import logging
import os
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

import numpy as np

from bigspectral.inputs.errors import InputError, MissingInputError, reading
from bigspectral.inputs.formats.idx import idx_array
from bigspectral.inputs.location import Location
from bigspectral.outputs.atomic import replacing

logger = logging.getLogger(__name__)

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
#: SHA-256 of each file's contents. Mirrors differ in how they are gzipped.
MNIST_CHECKSUMS = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
# Just over the largest MNIST file, so that a false download cannot fill the memory.
_MAX_FILE_BYTES = 50_000_000
_PARTS = {"all": ["train", "t10k"], "train": ["train"], "test": ["t10k"]}


def load_digits() -> tuple[np.ndarray, np.ndarray]:
    """The 1,797 digits that come with scikit-learn, as uint8 images of 8 × 8, and their labels.

    They are by Alpaydin and Kaynak, from the UCI repository.
    """
    import sklearn.datasets

    digits = sklearn.datasets.load_digits()
    return digits.images.astype(np.uint8), digits.target


def load_mnist(
    data_dir: str | os.PathLike | None = None,
    *,
    subset: Literal["all", "train", "test"] = "all",
    cache_dir: str | os.PathLike | None = None,
    url: str = MNIST_URL,
) -> tuple[np.ndarray, np.ndarray]:
    """MNIST, by LeCun, Cortes and Burges, as uint8 images of 28 × 28, and their labels.

    Parameters
    ----------
    data_dir
        A folder with the IDX files, gzipped or not. Fashion-MNIST's have the same names and work
        too. With None, MNIST is downloaded once and checked against its checksums.
    subset
        "train" for the 60,000 training images, "test" for the other 10,000, or "all".
    cache_dir
        Where downloads are kept; by default `bigspectral/mnist` under `$XDG_CACHE_HOME` or
        `~/.cache`.
    url
        The mirror to download from.
    """
    if subset not in _PARTS:
        raise ValueError(f"subset must be 'all', 'train' or 'test'; got {subset!r}.")

    def load(suffix: str) -> np.ndarray:
        names = [f"{part}-{suffix}-ubyte" for part in _PARTS[subset]]
        if data_dir is None:
            return np.concatenate([_read(_cached(name, cache_dir, url)) for name in names])
        return np.concatenate([_read(_find(Path(data_dir), name)) for name in names])

    images, labels = load("images-idx3"), load("labels-idx1")
    if len(images) != len(labels):
        raise InputError(f"{data_dir} holds {len(images):,} images but {len(labels):,} labels.")
    return images, labels.astype(np.int64)


def _read(path: Path) -> np.ndarray:
    with reading(str(path)):
        return idx_array(Location(path))[:]


def _find(folder: Path, name: str) -> Path:
    for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
        if (folder / spelling).is_file():
            return folder / spelling
    raise MissingInputError(f"{folder} has neither {name} nor {name}.gz.")


def _cached(name: str, cache_dir: str | os.PathLike | None, url: str) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(cache_dir or home / "bigspectral" / "mnist") / name
    if path.is_file() and _is_intact(name, path.read_bytes()):
        return path
    address = f"{url.rstrip('/')}/{name}.gz"
    logger.info("Downloading %s", address)
    advice = "Put the four MNIST files in a folder and give it as data_dir (--data)."
    try:
        with reading(address), urlopen(address, timeout=30) as response:
            contents = gzip.GzipFile(fileobj=response).read(_MAX_FILE_BYTES)
    except InputError as error:
        raise InputError(f"{error}. {advice}") from error
    if not _is_intact(name, contents):
        raise InputError(f"{address} does not match its checksum. {advice}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, overwrite=True) as draft:
        draft.write_bytes(contents)
    return path


def _is_intact(name: str, contents: bytes) -> bool:
    return hashlib.sha256(contents).hexdigest() == MNIST_CHECKSUMS[name]
