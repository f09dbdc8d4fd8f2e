"""The options for metrics, columns and reading reach the library; outputs expose nothing extra."""

import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nearkin import Index, Lesson
from nearkin.files.writing import write_table


def get_distances(result):
    return list(map(float, result.get_column("distance")))


@pytest.mark.parametrize(
    ("options", "query", "expected"),
    [
        ("--metric inner_product", "1,1", [-7, 0]),
        ("--metric minkowski --p 3", "0,0", [0, 91 ** (1 / 3)]),
        ("--metric minkowski --p 3 --weight x=2", "0,0", [0, 118 ** (1 / 3)]),
        ("--metric manhattan --weight y=0.5", "0,0", [0, 5]),
        ("--weight x=3", "0,0", [0, 4]),
    ],
)
def test_metric_options_are_saved_with_the_index(nearkin, options, query, expected):
    Path("points.csv").write_text("id,x,y\n7,0,0\n9,3,4\n")
    assert nearkin("index", "points.csv", *options.split(), "-o", "points.nk").code == 0
    assert get_distances(nearkin("search", "points.nk", query)) == pytest.approx(expected)


def test_inner_product_takes_a_negative_radius(nearkin):
    np.save("points.npy", [[1.0, 0], [3, 4]])
    result = nearkin("search", "points.npy", "1,1", "--metric", "inner_product", "--radius", -2)
    assert result.get_column("id") == ["1"]


def test_tanimoto_on_packed_bits(nearkin):
    np.save("bits.npy", np.array([[0b1100, 255], [0b0110, 255]], np.uint8))
    assert "packed" in nearkin("search", "bits.npy", "--metric", "tanimoto").err
    nearkin("index", "bits.npy", "--metric", "tanimoto", "--packed", "-o", "bits.nk")
    assert get_distances(nearkin("search", "bits.nk", "12,255")) == pytest.approx([0, 2 / 11])
    result = nearkin("search", "bits.nk", "--queries", "bits.npy", "-k", 1)
    assert result.get_column("id") == ["0", "1"]


def test_lists_and_booleans_in_a_csv(nearkin):
    Path("tags.csv").write_text('tags,a,b\n"[""x"",""y""]",True,False\n"[""y"",""z""]",True,True\n')
    result = nearkin("search", "tags.csv", '["y","x"]', "y, x", "--columns", "tags")
    assert get_distances(result) == pytest.approx([0, 2 / 3] * 2)
    result = nearkin("search", "tags.csv", "True,True", "--metric", "hamming")
    assert get_distances(result) == [0, 1]


def test_coordinate_order_is_stated_or_refused(nearkin):
    Path("xy.csv").write_text("X,Y\n10.75,59.91\n18.07,59.33\n")
    result = nearkin("search", "xy.csv", "--metric", "haversine")
    assert get_distances(result) == pytest.approx([416, 416], abs=1)
    assert "latitude Y, longitude X" in result.err
    Path("ab.csv").write_text("a,b\n10.75,59.91\n18.07,59.33\n")
    assert "--columns LAT,LON" in nearkin("search", "ab.csv", "--metric", "haversine").err
    result = nearkin("search", "ab.csv", "--metric", "haversine", "--columns", "b,a")
    assert get_distances(result) == pytest.approx([416, 416], abs=1)


def test_skip_rows_applies_to_the_source_and_not_to_its_queries(nearkin):
    Path("rows.csv").write_text("made,by\nsome,one\nx,y\n0,0\n3,4\n")
    Path("queries.csv").write_text("x,y\n3,4\n")
    options = "--skip-rows", 2, "--metric", "euclidean", "--queries", "queries.csv"
    assert get_distances(nearkin("search", "rows.csv", *options)) == [0, 5]


def test_image_paths_are_compared_and_written_back(nearkin):
    Path("store").mkdir()
    for level in (0, 10, 255):
        Image.new("L", (20, 20), level).save(f"store/{level}.png")
    Path("rows.csv").write_text("photo,sku\n0.png,a1\n255.png,b2\n10.png,c3\n")
    result = nearkin("search", "rows.csv", "store/0.png", "--image-directory", "store")
    assert result.get_column("photo") == ["0.png", "10.png", "255.png"]
    Path("priced.csv").write_text("photo,price\nstore/0.png,1\nstore/255.png,5\nstore/10.png,5\n")
    assert nearkin("search", "priced.csv", "store/0.png,5").get_column("id") == ["2", "1", "0"]


@pytest.mark.parametrize("metric", ["features", "cosine", "levenshtein", "jaccard"])
def test_python_and_the_command_agree(nearkin, metric):
    frame = pd.DataFrame({"title": [" Red  wool\u00a0scarf", "red woollen scarf", "Steel kettle"]})
    frame.to_csv("rows.csv", index=False)
    nearkin("index", "rows.csv", "--metric", metric, "-o", "rows.nk")
    query = "Red wool\u00a0hat "
    expected = get_distances(nearkin("search", "rows.nk", query))
    for index in (Index.load("rows.nk"), Index(frame, metric)):
        assert index.nearest([query]).distances[0].tolist() == expected


def test_removed_category_value_leaves_the_file(nearkin):
    wards = ["oncology", *["surgery", "maternity"] * 10]
    Path("rows.csv").write_text(
        "ward,age\n" + "".join(f"{w},{n % 7}\n" for n, w in enumerate(wards))
    )
    nearkin("index", "rows.csv", "-o", "rows.nk")
    assert b"oncology" in Path("rows.nk").read_bytes()
    nearkin("remove", "rows.nk", 0)
    assert b"oncology" not in Path("rows.nk").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")
@pytest.mark.parametrize(
    "line",
    [
        "index private.txt -o out.nk",
        "search private.txt -o out.csv",
        "search public.nk --queries private.txt -o out.xlsx",
        "pairs private.txt --radius 1 -o out.parquet",
        "pivots private.txt -k 1 -o out.jsonl",
        "add public.nk private.txt",
    ],
)
def test_output_is_no_more_readable_than_its_sources(nearkin, line):
    for name, mode in (("public.txt", 0o644), ("private.txt", 0o600)):
        Path(name).write_text("Ann\nAnna\nBob\n")
        Path(name).chmod(mode)
    nearkin("index", "public.txt", "-o", "public.nk")
    assert nearkin(*line.split()).code == 0
    output = Path("public.nk" if line.startswith("add") else line.split()[-1])
    assert stat.S_IMODE(output.stat().st_mode) == 0o600


def test_version1_distance_is_refitted_for_an_index_and_kept_for_a_search(nearkin):
    shutil.copy(Path(__file__).parents[1] / "teach/fixtures/version1.lesson", "old.lesson")
    with Lesson.open("old.lesson") as lesson:
        rows, stored = lesson.table.take_rows([0, 1]), lesson.distance()
    write_table(rows, "rows.parquet")
    assert stored.contains_training_rows
    expected = Index(rows, stored).nearest().distances.ravel().tolist()
    assert get_distances(nearkin("search", "rows.parquet", "--lesson", "old.lesson")) == expected
    result = nearkin("index", "rows.parquet", "--lesson", "old.lesson", "-o", "new.nk")
    assert "fitting it again" in result.err
    assert not Index.load("new.nk").distance.contains_training_rows
