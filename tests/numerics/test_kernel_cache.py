import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bigspectral

SCRIPT = """
import numpy as np
from bigspectral.numerics.groups import sort_by_group
print(sort_by_group(np.array([1, 0], np.int32), 2)[0])
"""


@pytest.mark.slow
@pytest.mark.parametrize("first", ["", "import numba"])
def test_kernels_run_where_neither_the_install_nor_home_can_be_written(tmp_path, first):
    package, skipped = tmp_path / "bigspectral", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bigspectral.__file__).parent, package, ignore=skipped)
    # Files where the folders would go stop even a user whom permissions do not bind.
    for marker in package.rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    (temporary := tmp_path / "temporary").mkdir()
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    env |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(temporary)}
    command = [sys.executable, "-c", first + SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout.strip() == "[1 0]", done.stderr
    assert not list(temporary.iterdir())
