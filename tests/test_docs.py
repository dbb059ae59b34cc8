"""The manual's samples run, and its tables agree with the code."""

import doctest
import os
import re
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from bigspectral.pipeline.job import Job
from bigspectral.pipeline.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
WITH_DOCTESTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "bigspectral").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def samples(page):
    """The page's Python blocks as one script, each line under the number it has on the page."""
    lines, is_python = [], False
    for line in page.read_text("utf-8").splitlines():
        is_fence = line.startswith("```")
        lines.append(line if is_python and not is_fence else "")
        is_python = line == "```python" if is_fence else is_python
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *PAGES] if samples(page).strip()],
    ids=lambda page: page.name,
)
def test_a_page_runs_from_top_to_bottom_in_an_empty_folder(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(samples(page), "utf-8")
    (folder := tmp_path / "empty").mkdir()
    done = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstring_examples_print_what_they_show(module):
    outcome = doctest.testmod(import_module(module))
    assert outcome.attempted and not outcome.failed


def test_the_readme_links_to_every_page_and_to_nothing_absent():
    links = set(re.findall(r"\]\(([^)#:]+)[#)]", (ROOT / "README.md").read_text("utf-8")))
    assert {f"docs/{page.name}" for page in PAGES} <= links
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_the_map_of_the_code_names_every_package():
    page = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    names = [path.parent.name for path in (ROOT / "bigspectral").glob("*/__init__.py")]
    assert [name for name in names if f"`{name}/`" not in page] == []


def test_the_bytes_per_row_are_those_of_the_plan():
    page = (ROOT / "docs" / "large-data.md").read_text("utf-8").replace(",", "")
    table = re.findall(r"^\| (\d+) \| (\d+) \| (\d+) \| (\d+) \|", page, re.MULTILINE)
    assert table
    for width, k, n_clusters, stated in (map(int, row) for row in table):
        job = replace(
            Job.of_graph(10**7, 1.6 * k, Settings(n_clusters, n_neighbors=k)), width=width
        )
        assert stated == pytest.approx(max(cost.held for cost in job.costs().values()), rel=0.15)
