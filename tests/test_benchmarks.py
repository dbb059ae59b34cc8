import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_a_trial_run_fills_the_page_in_its_work_folder_only(tmp_path):
    digits = load_digits()
    for part, rows in ("train", slice(1500)), ("t10k", slice(1500, None)):
        for kind, values in ("images", digits.images[rows]), ("labels", digits.target[rows]):
            header = np.array([0x800 + values.ndim, *values.shape], ">u4").tobytes()
            file = tmp_path / f"{part}-{kind}-idx{values.ndim}-ubyte"
            file.write_bytes(header + values.astype(np.uint8).tobytes())
    real_page = (ROOT / "docs" / "benchmarks.md").read_text()

    words = ["peers", "tables", "--only", "mnist", "--peers", "scikit-learn", "--scale", "0.01"]
    folders = ["--mnist", tmp_path, "--work", tmp_path]
    subprocess.run([sys.executable, "-m", "benchmarks", *words, *folders], cwd=ROOT, check=True)

    cell = json.loads((tmp_path / "benchmarks" / "results" / "peers.json").read_text())["mnist"]
    page = (tmp_path / "docs" / "benchmarks.md").read_text()
    table = page.split("<!-- peers -->")[1].split("<!-- /peers -->")[0]
    for run in cell["bigspectral"], cell["scikit-learn"]:
        assert run["accuracy"] > 0.6
        assert f"{run['accuracy']:.3f} / {run['nmi']:.3f} / {run['peak'] / 1e9:.2f}" in table
    assert (tmp_path / "docs" / "images" / "peers.png").stat().st_size > 0
    assert (ROOT / "docs" / "benchmarks.md").read_text() == real_page
