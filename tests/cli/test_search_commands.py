"""The commands `search`, `pairs`, `pivots`, `index`, `add` and `remove`."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from nearkin import Index, select_pivots

NAMES = ["Jon Smith", "John Smith", "Smith, Jo", "niño", "nino"]
CITIES = """name,lon,lat,people
Paris,2.3488,48.8534,2138551
Versailles,2.1342,48.8036,85416
Lyon,4.8467,45.7485,522969
Sydney,151.2073,-33.8679,5231147
"""


@pytest.fixture(autouse=True)
def input_files(nearkin):
    Path("names.txt").write_text("\n".join(NAMES), encoding="utf-8")
    Path("cities.csv").write_text(CITIES)
    np.save("points.npy", np.array([[0, 0], [3, 4], [6, 8.5]]))


def test_names_default_to_levenshtein(nearkin):
    result = nearkin("search", "names.txt", "Jon Smyth", "nin\u0303o ", "-k", 2)
    assert "levenshtein" in result.err
    assert [(row["query"], row["text"], float(row["distance"])) for row in result.rows] == [
        ("0", "Jon Smith", 1),
        ("0", "John Smith", 2),
        ("1", "niño", 0),
        ("1", "nino", 1),
    ]


def test_arrays_default_to_euclidean_with_inclusive_radius(nearkin):
    result = nearkin("search", "points.npy", "0,0", "--radius", 5)
    assert result.out == "query,id,distance\n0,0,0.0\n0,1,5.0\n"


def test_columns_option_without_header(nearkin):
    Path("bare.csv").write_text("Ann,1\nBo,2\n")
    result = nearkin("search", "bare.csv", "Bo", "--columns", "column1", "-k", 1)
    assert (result.get_column("id"), result.get_column("distance")) == (["1"], ["0.0"])


def test_digit_codes_are_compared_as_strings(nearkin):
    Path("codes.txt").write_text("".join(f"{10**19 + n}\n" for n in (0, 1, 0, 22)))
    assert nearkin("pairs", "codes.txt", "--radius", 0).get_column("right") == ["2"]
    assert "row 3 is" in nearkin("search", "codes.txt", "1", "--metric", "hamming").err
    Path("bits.txt").write_text("0101\n1010\n")
    result = nearkin("search", "bits.txt", "0100", "--metric", "hamming")
    assert list(map(float, result.get_column("distance"))) == [1, 3]


def test_python_bit_index_accepts_array_queries(nearkin):
    bits = np.array([[1, 0, 1], [0, 1, 0]], bool)
    np.save("bits.npy", bits[::-1])
    for metric in ("hamming", "jaccard"):
        Index(bits, metric).save("bits.nk")
        result = nearkin("search", "bits.nk", "--queries", "bits.npy", "-k", 1)
        assert result.get_column("id") == ["1", "0"]


def test_mixed_table_defaults_to_features(nearkin):
    result = nearkin("search", "cities.csv", "-k", 1)
    assert "Distance: features" in result.err
    # Paris is closer on the map, but Lyon is more alike in size.
    assert (result.rows[1]["query_name"], result.rows[1]["name"]) == ("Versailles", "Lyon")


def test_haversine_range_query(nearkin):
    options = ("--metric", "haversine", "--radius", 50)
    result = nearkin("search", "cities.csv", "48.86,2.35", "-33.9,151.2", *options)
    assert result.get_column("name") == ["Paris", "Versailles", "Sydney"]
    assert float(result.rows[1]["distance"]) == pytest.approx(17.0, abs=0.05)


def test_duplicate_titles_as_pairs_and_groups(nearkin):
    titles = [
        "Query optimisation in very large parallel databases",
        "A short history of the bicycle and its makers",
        "Query Optimization in Very Large Parallel Databases.",
    ]
    pl.DataFrame({"id": ["07", "08", "09"], "title": titles}).write_csv("papers.csv")
    pairs = nearkin("pairs", "papers.csv", "--radius", 0.7).rows
    assert [(p["left"], p["right"], p["left_id"], p["right_id"]) for p in pairs] == [
        ("0", "2", "07", "09")
    ]
    groups = nearkin("pairs", "papers.csv", "--radius", 0.7, "--groups")
    assert groups.out.startswith("id,group,item_id,title\n")
    assert groups.get_column("group") == ["0", "1", "0"]
    words = nearkin("pairs", "papers.csv", "--radius", 0.5, "--metric", "jaccard")
    assert float(words.rows[0]["distance"]) == pytest.approx(4 / 9)


def test_image_query(nearkin):
    Path("scans").mkdir()
    for level in (0, 90, 100, 255):
        Image.new("L", (20, 20), level).save(f"scans/{level}.png")
    result = nearkin("search", "scans", "scans/90.png", "-k", 3)
    assert result.get_column("file") == ["90.png", "100.png", "0.png"]
    assert "by pixels" in result.err


def test_haversine_hint_requires_coordinate_columns(nearkin):
    assert "haversine" in nearkin("search", "cities.csv", "-k", 1).err
    assert "haversine" not in nearkin("search", "cities.csv", "--columns", "name", "-k", 1).err


def test_previews_are_joined_to_embeddings(nearkin):
    Path("titles.txt").write_text("zero\nfive\nten\n")
    nearkin("index", "points.npy", "--previews", "titles.txt", "-o", "points.nk")
    result = nearkin("search", "points.nk", "--queries", "points.npy", "-k", 2)
    assert result.get_column("text")[:2] == ["zero", "five"]


def test_add_and_remove(nearkin):
    nearkin("index", "cities.csv", "--columns", "lat,lon", "-o", "cities.nk")
    Path("more.csv").write_text("LAT;Name;lon\n48,9;Saint-Denis;2,36\n")
    assert "ids 4 to 4" in nearkin("add", "cities.nk", "more.csv").err
    assert nearkin("remove", "cities.nk", 0).code == 0
    result = nearkin("search", "cities.nk", "48.86,2.35", "-k", 2)
    assert (result.get_column("id"), result.get_column("name")) == (
        ["4", "1"],
        ["Saint-Denis", "Versailles"],
    )
    assert nearkin("search", "cities.nk", "-k", 1).get_column("query") == ["1", "2", "3", "4"]
    assert "4 items\nDistance: haversine" in nearkin("info", "cities.nk").out
    assert nearkin("remove", "cities.nk", 1, 0).code == 1
    assert len(Index.load("cities.nk")) == 4


def test_add_single_column_file(nearkin):
    nearkin("index", "cities.csv", "--columns", "name", "-o", "cities.nk")
    nearkin("add", "cities.nk", "names.txt")
    assert nearkin("search", "cities.nk", "nina", "-k", 1).get_column("name") == ["nino"]
    Path("other.csv").write_text("street,number\nHigh Street,1\n")
    assert "missing column 'name'" in nearkin("add", "cities.nk", "other.csv").err


def test_indexes_are_shared_between_python_and_command(nearkin):
    Index({"x": [0, 10], "y": [10, 0]}).save("python.nk")
    Path("rows.csv").write_text("x,y\n0,10\n10,0\n")
    Path("query.csv").write_text("y,x\n0,10\n")
    assert nearkin("search", "python.nk", "--queries", "query.csv", "-k", 1).get_column("id") == [
        "1"
    ]
    nearkin("index", "rows.csv", "--metric", "euclidean", "-o", "command.nk")
    assert Index.load("command.nk").nearest({"y": [0], "x": [10]}, 1).ids.tolist() == [[1]]
    Index(NAMES, "levenshtein").save("names.nk")
    assert nearkin("search", "names.nk", "nina", "-k", 1).get_column("id") == ["4"]


def test_parquet_directory_is_one_table(nearkin):
    Path("parts").mkdir()
    for part in (2, 10):
        pl.DataFrame({"x": [part]}).write_parquet(f"parts/part.{part}.parquet")
    result = nearkin("search", "parts", "9", "--metric", "manhattan")
    assert (result.get_column("id"), result.get_column("distance")) == (["1", "0"], ["1.0", "7.0"])


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "jsonl"])
def test_empty_result_writes_a_file(nearkin, extension):
    assert "0 rows" in nearkin("pairs", "cities.csv", "--radius", 0, "-o", f"out.{extension}").err
    assert Path(f"out.{extension}").exists()


def test_typed_output_has_numeric_columns(nearkin):
    nearkin("search", "cities.csv", "Pari", "--columns", "name", "-k", 1, "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").row(0) == (
        0,
        0,
        1,
        "Paris",
        2.3488,
        48.8534,
        2138551,
        "Pari",
    )


def test_pivots_match_select_pivots(nearkin):
    points = np.random.default_rng(0).normal(size=(40, 3))
    np.save("points.npy", points)
    chosen = nearkin("pivots", "points.npy", "-k", 3, "--method", "lazy")
    assert list(map(int, chosen.get_column("id"))) == select_pivots(points, 3).ids.tolist()


def test_output_does_not_overwrite_input(nearkin):
    nearkin("index", "cities.csv", "-o", "cities.nk")
    shutil.copy("cities.csv", "queries.csv")
    Path("link.csv").hardlink_to("cities.csv")
    for arguments in (
        ("pairs", "cities.csv", "--radius", 1, "-o", "link.csv"),
        ("pairs", "cities.nk", "--radius", 1, "-o", "cities.csv"),
        ("search", "cities.nk", "--queries", "queries.csv", "-o", "queries.csv"),
        ("index", "cities.csv", "-o", "cities.csv"),
    ):
        assert "never overwritten" in nearkin(*arguments).err
    assert Path("cities.csv").read_text() == Path("queries.csv").read_text() == CITIES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search nothing.csv x", "cannot read nothing.csv"),
        ("search nothing.nk x", "cannot read nothing.nk"),
        ("search names.txt x --radius -1", "radius"),
        ("search names.txt x -k 0", "-k"),
        ("search names.txt x -k 1 --radius 1", "not both"),
        ("search names.txt x --metric hamilton", "unknown metric"),
        ("search names.txt x --metric manhattan", "needs numbers"),
        ("search names.txt x -o out.doc", "cannot tell how to write"),
        ("search names.txt x -o no/out.csv", "no directory"),
        ("search cities.csv Paris", "needs 4"),
        ("search cities.csv 1 --columns size", "no column 'size'"),
        ("search cities.csv 100,0 --metric haversine", "latitude"),
        ("search points.npy 1,2,3", "expected 2"),
        ("search points.npy nan,1", "NaN"),
        ("pairs names.txt --groups", "--radius"),
        ("info cities.csv", "neither"),
        ("export cities.csv", "lesson"),
        ("serch", "search"),
    ],
)
def test_error_is_one_line(nearkin, arguments, message):
    result = nearkin(*arguments.split())
    assert result.code in (1, 2) and not result.out
    assert result.err.splitlines()[-1].startswith("nearkin: ")
    assert message in result.err.splitlines()[-1]


def test_text_file_query(nearkin):
    Path("notes").mkdir()
    for name, text in {"a": "notes/b.txt", "b": "lost\nmy card", "c": "top up"}.items():
        Path(f"notes/{name}.txt").write_text(text)
    (hit,) = nearkin("search", "notes", "notes/b.txt", "-k", 1).rows
    assert (hit["file"], hit["distance"]) == ("b.txt", "0.0")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_query_file_encoding_is_independent(nearkin, encoding):
    Path("old.txt").write_text("café\nthé\n", encoding="cp1252")
    Path("new.txt").write_text("café\n", encoding=encoding)
    result = nearkin("search", "old.txt", "--encoding", "cp1252", "--queries", "new.txt", "-k", 1)
    assert result.get_column("distance") == ["0.0"]


def test_stdin_is_read_once(nearkin):
    assert "not both" in nearkin("search", "-", "--queries", "-").err
