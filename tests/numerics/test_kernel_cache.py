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


CALLER = """
from bigspectral.numerics.called import answer
from bigspectral.numerics.kernels import njit

@njit(cache=True)
def ask():
    return answer()
"""
CALLED = """
from bigspectral.numerics.kernels import njit

@njit(cache=True)
def answer():
    return {}
"""


@pytest.mark.slow
def test_a_kernel_is_compiled_again_only_when_what_it_calls_has_changed(tmp_path):
    package, skipped = tmp_path / "bigspectral", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bigspectral.__file__).parent, package, ignore=skipped)
    (package / "numerics" / "caller.py").write_text(CALLER)
    script = "from bigspectral.numerics.caller import ask; print(ask(), len(ask.stats.cache_hits))"

    def run():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()

    (package / "numerics" / "called.py").write_text(CALLED.format(1))
    assert [run(), run()] == [[b"1", b"0"], [b"1", b"1"]]
    (package / "numerics" / "called.py").write_text(CALLED.format(20))
    assert run() == [b"20", b"0"]


def test_every_kernel_has_that_cache():
    sources = Path(bigspectral.__file__).parent.rglob("*.py")
    assert not [path.name for path in sources if b"from numba import njit" in path.read_bytes()]
