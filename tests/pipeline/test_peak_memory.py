"""The real peak of a fresh process, against its limit and its plan."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array, save_npz

from tests.problems import blobs

pytestmark = pytest.mark.slow

COMMAND = """
import sys
from bigspectral.blocks.process import peak_resident
from bigspectral.cli import main
assert main(sys.argv[1:]) == 0
print(peak_resident(), file=sys.stderr)
"""


def long_ids(folder, n):
    X = blobs((n // 2, n // 2), columns=2)[0]
    ids = pa.array(f"{i:x<2000}" for i in range(n))
    pq.write_table(pa.table({"name": ids, "a": X[:, 0], "b": X[:, 1]}), folder / "rows.parquet")
    return [folder / "rows.parquet", "--id-column", "name", "--labels", folder / "labels.parquet"]


def wide_sparse_rows(folder, n):
    rng = np.random.default_rng(0)
    topics = 1000 * rng.integers(2, size=(n, 1)) + rng.integers(300, size=(n, 20))
    columns = np.hstack([topics, rng.integers(10**6, size=(n, 20))]).ravel()
    entries = np.ones(len(columns), np.float32), (np.repeat(np.arange(n), 40), columns)
    save_npz(folder / "rows.npz", csr_array(entries, shape=(n, 10**6)))
    return [folder / "rows.npz"]


def measure(arguments, *options):
    command = [sys.executable, "-c", COMMAND, "cluster", *arguments, "-k", "2", "--json", "-q"]
    done = subprocess.run(
        [*command, *options], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), int(done.stderr.split()[-1])


@pytest.mark.parametrize(
    ("write", "n", "limit"), [(long_ids, 300_000, 1e9), (wide_sparse_rows, 6000, 1.2e9)]
)
def test_the_peak_keeps_to_the_limit_and_is_near_the_plan(tmp_path, write, n, limit):
    arguments = [*write(tmp_path, n), "--memory-limit", str(limit), "--seed", "0", "--overwrite"]
    planned = measure(arguments, "--dry-run")[0]["peak"]
    # The first run may have to compile, which the limit allows for but the plan does not expect.
    for store in ("first", "second"):
        report, peak = measure(arguments, "-o", tmp_path / store)
        assert peak <= limit
        if is_near := all(
            abs(plan / peak - 1) <= 0.3 for plan in (planned, report["plan"]["peak"])
        ):
            break
    assert is_near, (planned, report["plan"]["peak"], peak)
