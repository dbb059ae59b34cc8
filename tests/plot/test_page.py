import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from bigspectral import SpectralClustering, SpectralEmbedding, metrics, open_graph, plot
from bigspectral.interpret.membership import as_model
from bigspectral.pipeline.model import Model
from bigspectral.plot import page, relations
from tests.layout import unreadable_text

# The frame may be inspected because it is given inline, and so has the outer page's origin.
INSPECTOR = """<body><iframe srcdoc="{page}" width="{width}" height="900"></iframe><script>
onload = () => {{
  const page = frames[0].document, root = page.documentElement;
  document.body.textContent = JSON.stringify({{
    images: page.images.length,
    broken: [...page.images].filter(image => !image.naturalWidth).length,
    overflow: root.scrollWidth - root.clientWidth,
    lines: page.querySelectorAll(".clusters td.name").length,
  }});
}};
</script>"""


def written(model, folder, **options):
    return plot.write_report(model, folder / "report.html", **options).read_text("utf-8")


def pictures(text):
    return set(re.findall(r'<img src="data:image/png;base64,[^"]+" alt="([^"]+)"', text))


def test_the_page_holds_every_view_and_refers_to_nothing_else(stripes, tmp_path):
    model = SpectralClustering(2, random_state=0).fit(stripes)
    text = written(model, tmp_path, truth=np.arange(100) < 50)
    views = "map,cluster sizes,affinity,laplacian,confusion,eigenvalues,eigenvectors,embedding"
    views += ",graph,degrees,components,timings,montage,the rows named below"
    assert pictures(text) - {"tree"} == set(views.split(","))
    assert text.index('alt="map"') < text.index("Typical rows") < text.index('alt="eigenvalues"')
    assert not re.search(r'src="(?!data:)|href=|<script|url\(|@import', text)
    for fact in ("0.9000", "n_neighbors", "Doubtful rows", np.__version__):
        assert fact in text
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_names_from_the_user_stay_text(blobs, tmp_path):
    X, truth, _ = blobs
    columns = ["<script>alert(1)</script>", r"$\oops$ {{7*7}}"]
    frame = pd.DataFrame(X, columns=columns, index=[f"<u>row {i}" for i in range(len(X))])
    frame.to_csv(path := tmp_path / "<i>&amp;.csv", index=False)
    model = SpectralClustering(3, random_state=0).fit(path)
    text = written(model, tmp_path, truth=[f"<em>{c}" for c in truth], data=frame)
    for name in (*columns, path.name, "<u>row", "<em>0"):
        assert html.escape(name) in text
    assert not re.search("<(script|i|u|em)>", text)


@pytest.mark.filterwarnings("error")
def test_texts_stay_text_and_name_the_clusters(blobs, tmp_path):
    _, truth, model = blobs
    texts = np.array([r"<script>apples</script> $\oops$", "{{7*7}} pears", "香蕉 很好"])[truth]
    text = written(model, tmp_path, texts=texts)
    assert all(html.escape(str(shown)) in text for shown in set(texts))
    assert "<script" not in text and "<bdi>pears</bdi>" in text


def test_bad_truth_leaves_an_earlier_report_alone(blobs, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(ValueError, match="3 true labels for 180 rows"):
        plot.write_report(blobs[2], path, truth=[0, 1, 2])
    assert path.read_text() == "earlier"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "make"),
    [
        (SpectralEmbedding(1), lambda X: X),
        (SpectralClustering(1), lambda X: np.ones((20, 300))),
        (SpectralClustering(2), lambda X: X[:2, :1]),
        (SpectralClustering(2, affinity="epsilon", epsilon=1e-9), lambda X: X),
        (SpectralClustering(2, affinity="precomputed"), lambda X: np.abs(X @ X.T)),
    ],
    ids=["embedding", "constant", "two numbers", "no edges", "precomputed"],
)
def test_unusual_results_have_a_report(blobs, model, make, tmp_path):
    text = written(model.set_params(random_state=0).fit(make(blobs[0])), tmp_path)
    assert pictures(text) >= {"graph", "affinity", "eigenvalues", "embedding"}
    assert ("Typical rows" in text) == isinstance(model, SpectralClustering)


def test_a_network_opens_with_its_communities_named_after_their_hubs(tmp_path, monkeypatch):
    draw, names = relations.communities, []
    monkeypatch.setattr(
        relations, "communities", lambda *a, **k: names.extend(k["names"]) or draw(*a, **k)
    )
    model = SpectralClustering(4, n_components=0).fit(open_graph(nx.les_miserables_graph()))
    text = written(model, tmp_path)
    assert f"77 nodes and 254 edges; the modularity is {model.report_.modularity:.3f}." in text
    assert text.index('alt="communities"') < text.index('alt="tree"') < text.index('alt="map"')
    assert names == [f"{c}: {rows[0]}" for c, rows in enumerate(model.summary()["typical_rows"])]


def test_thumbnails_that_do_not_compress_stay_under_five_megabytes(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (600, 48, 48, 3), dtype=np.uint8)
    model = SpectralClustering(100, projection=8, n_components=3, random_state=0).fit(images)
    text = written(model, tmp_path, data=images)
    assert text.count("the rows named below") >= 100 and len(text) < 5e6


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=2, max_size=40))
def test_scores_agree_with_scikit_learn(pairs):
    truth, labels = np.array(pairs).T
    _, nmi, ari = page.scores(metrics.confusion(truth, labels)).values()
    assert nmi == pytest.approx(normalized_mutual_info_score(truth, labels), abs=1e-9)
    assert ari == pytest.approx(adjusted_rand_score(truth, labels), abs=1e-9)


@pytest.mark.parametrize("n_clusters", [2, 100])
def test_no_text_overlaps_or_is_cut_off(n_clusters, lopsided, hundred):
    model = as_model(lopsided if n_clusters == 2 else hundred[1])
    labels = model.result.clustering.labels
    table = metrics.confusion([f"a long name for class {label}" for label in labels], labels)
    rows, names = (
        plot.subsample(model),
        [f"{n}: a name that is far too long" for n in range(n_clusters)],
    )
    for name, figure in (
        *page.opening_figures(model, rows, names),
        *page.figures(model, rows, table),
    ):
        assert not unreadable_text(figure), name


@pytest.mark.parametrize("longest", [0, *np.geomspace(1e-3, 1e6, 40)])
def test_the_timings_are_readable_however_long_the_fit_took(blobs, longest):
    model = as_model(blobs[2])
    report = replace(model.result.report, timings={"projection": longest, "labels": longest / 3})
    model = Model(replace(model.result, report=report), model.settings)
    assert not unreadable_text(plot.timings(model, page._panel(0.22, 0.75)).figure)


@pytest.mark.slow
@pytest.mark.parametrize("width", [420, 1280])
def test_a_browser_shows_every_image_within_the_window(hundred, width, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    text = html.escape(written(hundred[1], tmp_path, truth=hundred[0]))
    (outer := tmp_path / "outer.html").write_text(INSPECTOR.format(page=text, width=width), "utf-8")
    flags = "--headless --no-sandbox --disable-background-networking --dump-dom".split()  # noqa: SIM905
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", outer.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(re.search(r"<body>(\{.*?\})", dom)[1])
    assert found == {"images": text.count("&lt;img "), "broken": 0, "overflow": 0, "lines": 100}
