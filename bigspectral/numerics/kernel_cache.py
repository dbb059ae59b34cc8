"""Finds numba a folder for compiled kernels, without which it refuses to define them."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path


def ensure_cache_folder() -> None:
    """If none of numba's own places can be written to, give it one that lasts for this process.

    It is private and new, since numba unpickles what it finds there.
    """
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).with_name("__pycache__")
    if any(place and _is_writable(place) for place in (*places, Path(home, "numba"))):
        return
    os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="bigspectral-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


def _is_writable(folder: str | Path) -> bool:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
