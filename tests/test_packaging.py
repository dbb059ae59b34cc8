"""What an installation holds, and that it works with no extras."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

import bigspectral

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
SOURCES = [
    path
    for path in (ROOT / "bigspectral").rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def python(*arguments, cwd):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, capture_output=True, encoding="utf-8", timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_holds_the_whole_package_the_licence_and_the_command(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    info = f"bigspectral-{bigspectral.__version__}.dist-info"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        files = {name for name in wheel.namelist() if not name.startswith(info)}
        assert b"BSD 3-Clause" in wheel.read(f"{info}/licenses/LICENSE")
        assert b"bigspectral = bigspectral.cli:main" in wheel.read(f"{info}/entry_points.txt")
    assert files == {path.relative_to(ROOT).as_posix() for path in SOURCES}
    assert {"bigspectral/py.typed", "bigspectral/plot/page.html"} <= files


def test_every_package_imported_at_the_top_of_a_module_is_declared():
    imported = set()
    for path in (path for path in SOURCES if path.suffix == ".py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    extras = PROJECT["optional-dependencies"]
    required = PROJECT["dependencies"] + extras["cluster"] + extras["hdf5"] + extras["tables"]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in required}
    owners = packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"bigspectral"}
    assert [
        name for name in foreign if not declared & set(map(canonicalize_name, owners[name]))
    ] == []


@pytest.mark.slow
def test_the_demo_runs_without_any_extra(tmp_path):
    script = """
import sys

class NoExtras:
    def find_spec(self, name, *_):
        if name in ("distributed", "hdf5plugin", "s3fs"):
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, NoExtras())
from bigspectral.cli import main
sys.exit(main(["demo"]))
"""
    assert "Accuracy" in python("-c", script, cwd=tmp_path)
    assert (tmp_path / "bigspectral-demo" / "digits-report.html").stat().st_size


def test_the_changelog_describes_this_version_and_its_store_format():
    from bigspectral.store.schema import FORMAT_VERSION

    newest = (ROOT / "CHANGELOG.md").read_text("utf-8").split("\n## ")[1]
    assert newest.startswith(bigspectral.__version__)
    assert f"store format {FORMAT_VERSION}" in newest
