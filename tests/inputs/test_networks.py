"""Edge lists, graph objects and matrices, as `open_graph` reads them."""

import gzip

import dask.dataframe as dd
import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

from bigspectral import SpectralClustering, open_graph, open_rows
from bigspectral.cli import main
from bigspectral.inputs import matrix_kinds, sparse
from bigspectral.inputs.networks import edge_lists, edges
from bigspectral.inputs.tables import text_table
from tests.inputs.contract import assert_reads, everything


def weights_of(rows):
    """The weight of each pair of nodes, by their ids."""
    ids, matrix = rows.ids(0, rows.shape[0]).tolist(), everything(rows)
    assert_array_equal(matrix, matrix.T)
    return {frozenset([ids[i], ids[j]]): matrix[i, j] for i, j in np.argwhere(matrix)}


def pairs(*listed):
    return {frozenset(edge[:2]): edge[2] if edge[2:] else 1 for edge in listed}


@pytest.fixture
def text(tmp_path):
    def opened(contents, name="edges.txt", **options):
        (tmp_path / name).write_bytes(contents.encode())
        return open_graph(tmp_path / name, **options)

    return opened


@pytest.mark.parametrize(
    "contents",
    [
        "5 70\n70 9\n9 5\n",
        "# A network\n# FromNodeId\tToNodeId\n5\t70\n#more\n70\t9\n\n9\t5",
        "% sym unweighted\n  5   70 \n 70 \t 9\n  9    5\n",
        "\ufeffsource,target\r\n5,70\r\n70,9\r\n9,5\r\n",
        "Friends in May\n\nu;v\n5;70\n70;9\n;\n9;5\n",
        ",a,b\n0,5,70\n1,70,9\n2,9,5\n",
        '"a", "b",\n"5", 70,\n"70", 9,\n"9", 5,\n'.replace(', "', ',"'),
        "5.0e+00 7.0e+01\n70.0 9\n9 5\n",
        "Who,Whom\nsource,target\n5,70\n70,9\n9,5\n",
        "5 70 {}\n70 9 {}\n9 5 {}\n",
        "5 70\n70 5\n5 70\n9 9\n70 9\n9 5\n",
    ],
)
def test_an_edge_list_as_people_save_it_gives_the_clean_graph(text, contents):
    rows = text(contents)
    assert rows.ids(0, 3).tolist() == [5, 9, 70]
    assert weights_of(rows) == pairs((5, 70), (70, 9), (9, 5))


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ("Ada Li\t#b\t2\n#b\t007\t0.5\n", {}),
        ("from,to,weight\nAda Li,#b,1.5\n#b,007,0.5\n#b,Ada Li,0.5\n", {}),
        ("Weight;Target;Source\n2;Ada Li;#b\n0,5;#b;007\n", {}),
        ("p,day,q,kg\nAda Li,1,#b,2\n#b,2,007,.5\n", {"target_column": "q", "weight_column": "kg"}),
    ],
)
def test_names_and_weights_are_kept(text, contents, options):
    assert weights_of(text(contents, **options)) == pairs(("Ada Li", "#b", 2), ("#b", "007", 0.5))


def test_a_column_that_might_be_a_weight_is_pointed_out(text):
    rows = text("a,b,year\n1,2,1999\n2,3,2001\n")
    assert weights_of(rows) == pairs((1, 2), (2, 3)) and "weight_column='year'" in rows.notes[0]
    assert weights_of(text("1 2 -1\n2 3 9\n", weight_column=False)) == pairs((1, 2), (2, 3))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("# c\n1 2\n2 3\n\n4\n3 1\n", "Line 5 .* 1 cell"),
        ("7\n1 2\n2 3\n", "Line 1 .* 1 cell"),
        ("1 2\n2 3 4\n3 1\n", "Line 2 .* 3 cell"),
        ("a,b,1\n# c\nb,c,-2\n", "Line 3 .* the weight -2"),
        ("1,2,1\n\n2,3,\n3,4,1\n", "Line 3 .* no weight"),
        ("1,2,1\n2,3,1\n3,4,heavy\n4,5,1\n", "Line 3 .* 'heavy'"),
        ("source,target\na,b\nb,\n", "Line 3 .* empty name"),
        ("source,target\n1,2\n ,3\n", "Line 3 .* empty name"),
        ("1 2\n2 NA\n3 1\n4 1\n", "Line 2 .* empty name"),
        ("gene,partner\na,b\nb,c\n", "header or an edge"),
        ("1 2 {'weight': 4}\n2 3 {'weight': 1}\n", "write_weighted_edgelist"),
        ("# nothing\n", "no edges"),
        ("source,target\n", "no edges"),
        ("1\n2\n", "two nodes"),
    ],
)
def test_a_bad_line_is_named(text, contents, message):
    with pytest.raises(ValueError, match=message):
        text(contents)


def test_the_header_can_be_stated(text):
    contents = "gene,partner\na,b\nb,c\n"
    assert [text(contents, header=header).shape[0] for header in (True, False)] == [3, 5]


NODES = st.sampled_from([0, 1, 2, 7, 50, -3, 2**40, "x", "007"])


@given(st.lists(st.tuples(NODES, NODES, st.integers(0, 3)), min_size=1, max_size=40), st.booleans())
def test_any_edges_follow_the_rule_across_batches(text, monkeypatch, listed, is_weighted):
    for module in (sparse, edges):
        monkeypatch.setattr(module, "BATCH", 3)
    monkeypatch.setattr(text_table, "PASSAGE", 1)
    lines = [" ".join(map(str, edge[: 2 + is_weighted])) for edge in listed]
    rows = text("\n".join(["source target" + " weight" * is_weighted, *lines]))
    name = str if any(isinstance(node, str) for edge in listed for node in edge) else int
    expected = {}
    for a, b, weight in listed:
        if a != b and (weight or not is_weighted):
            pair = frozenset([name(a), name(b)])
            expected[pair] = expected.get(pair, 0) + weight if is_weighted else 1
    assert weights_of(rows) == expected
    mentioned = list(dict.fromkeys(name(node) for edge in listed for node in edge[:2]))
    assert rows.ids(0, 99).tolist() == (mentioned if name is str else sorted(mentioned))


CLUB = nx.relabel_nodes(nx.karate_club_graph(), "m{}".format)
FRAME = nx.to_pandas_edgelist(CLUB)
SOURCES = {
    "networkx": lambda _: CLUB,
    "igraph": lambda _: igraph.Graph.TupleList(FRAME.itertuples(index=False), weights=True),
    "frame": lambda _: FRAME.astype({"source": "category"}),
    "tuples": lambda _: list(CLUB.edges(data="weight")),
    "dask": lambda _: dd.from_pandas(FRAME, npartitions=3),
    "arrow": lambda _: pa.table(FRAME),
    "adjacency frame": lambda _: nx.to_pandas_adjacency(CLUB).sort_index(axis=1),
    "parquet": lambda path: FRAME.to_parquet(path, row_group_size=9) or path,
    "gzip": lambda path: FRAME.to_csv(f"{path}.gz", index=False) or f"{path}.gz",
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_graph(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(edge_lists, "BATCH", 20)
    rows = open_graph(SOURCES[kind](tmp_path / "club"))
    assert weights_of(rows) == pairs(*CLUB.edges(data="weight"))
    assert_reads(rows, everything(rows))


def test_a_graph_object_keeps_its_order_and_its_lone_nodes():
    graph = nx.MultiDiGraph([(9, 2), (2, 9), (2, 2)])
    graph.add_node(4)
    rows = open_graph(graph)
    assert rows.ids(0, 3).tolist() == [9, 2, 4] and weights_of(rows) == pairs((9, 2))


def test_a_square_list_of_edges_is_no_matrix_and_long_ids_stay_apart(text):
    assert weights_of(open_graph(pd.DataFrame([[5, 6], [6, 7]]))) == pairs((5, 6), (6, 7))
    assert text("9007199254740993.0 9007199254740992.0\n1 2\n").shape == (4, 4)


def test_a_bad_row_of_a_table_is_named():
    with pytest.raises(ValueError, match="Row 1 .* empty name"):
        open_graph(pd.DataFrame({"a": [1, 2], "b": [2, None]}))


def test_a_rectangular_matrix_is_bipartite():
    B = np.array([[1.0, 0, 2, 0], [0, 3, 0, 1]])
    assert_reads(
        open_graph(sp.csr_array(B)),
        sp.block_array([[None, B], [sp.csr_array(B.T), None]]).toarray(),
    )


def test_an_array_of_edges_is_not_taken_for_a_bipartite_graph():
    array = np.array(nx.karate_club_graph().edges)
    with pytest.raises(ValueError, match="source_column=0"):
        open_graph(array)
    assert weights_of(open_graph(array, source_column=0)) == pairs(*array.tolist())


@pytest.mark.parametrize("is_named", [False, True])
def test_a_matrix_in_a_table_is_not_taken_for_an_edge_list(text, tmp_path, is_named):
    matrix = nx.to_pandas_adjacency(CLUB)
    with pytest.raises(ValueError, match="matrix or an edge list"):
        text(matrix.to_csv(header=is_named, index=is_named))
    with pytest.raises(ValueError, match="matrix or an edge list"):
        open_graph(pa.table(matrix.reset_index(drop=True)))
    rows = open_rows(tmp_path / "edges.txt", id_column=0 if is_named else None)
    assert_array_equal(everything(open_graph(rows)), matrix)
    assert weights_of(text("1 2 0 0 0\n2 3 0 0 0\n", source_column=0)) == pairs((1, 2), (2, 3))


def test_communities_come_back_under_their_names(tmp_path, route):
    graph = nx.planted_partition_graph(3, 40, 0.5, 0.01, seed=0)
    path, out = tmp_path / "net.txt.gz", tmp_path / "labels.parquet"
    path.write_bytes(gzip.compress("".join(f"{3 * a} {3 * b}\n" for a, b in graph.edges).encode()))
    assert main(["cluster", str(path), "--edges", "-k", "3", "-q", "--labels", str(out)]) == 0
    table = pd.read_parquet(out)
    assert table["id"].dtype == np.int64 and ari(table["id"] // 120, table["label"]) == 1
    model = SpectralClustering(3, random_state=0).fit(open_graph(graph))
    assert ari(np.arange(120) // 40, model.recluster(3).labels_) == 1


@pytest.mark.parametrize("header", ["", "source,target\n"])
@pytest.mark.parametrize("affinity", ["nearest_neighbors", "precomputed"])
@pytest.mark.parametrize("directions", [nx.Graph, nx.DiGraph])
def test_an_edge_list_given_as_rows_is_sent_to_open_graph(tmp_path, header, affinity, directions):
    graph = directions(nx.planted_partition_graph(3, 40, 0.15, 0.02, seed=0))
    (path := tmp_path / "net.csv").write_text(
        header + "".join(f"{a},{b}\n" for a, b in graph.edges)
    )
    with pytest.raises(ValueError, match="--edges"):
        SpectralClustering(3, affinity=affinity).fit(path)


@given(st.integers(0, 999), st.sampled_from([3, 10, 50, 1000]), st.sampled_from([20, 200, 2000]))
def test_points_with_whole_coordinates_are_not_refused_as_edges(seed, spread, n):
    rng = np.random.default_rng(seed)
    points = spread * (rng.uniform(4, 14, (3, 2))[np.arange(n) % 3] + rng.normal(size=(n, 2)))
    for rows in (points.round(), np.unique(points.round(), axis=0)):
        assert matrix_kinds.resembles_edges(open_rows(rows)) != "surely"
