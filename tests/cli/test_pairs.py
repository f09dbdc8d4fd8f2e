"""`pairs`: blank rows, and the report that suggests a radius."""

from pathlib import Path

import numpy as np
import pytest

from nearkin.cli import pairs


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("options", ["--columns name", "--columns name,city", "--columns age"])
def test_blank_rows_are_in_no_pair(nearkin, options, is_saved):
    Path("rows.csv").write_text(
        "id,name,city,age\n1,,,\n2,Ann,Oslo,30\n3, ,,\n4,Ann,Oslo,30\n5,Bo,Rome,41\n6,,,\n"
    )
    source = ["rows.csv", *options.split()]
    if is_saved:
        nearkin("index", *source, "-o", "rows.nk")
        source = ["rows.nk"]
    result = nearkin("pairs", *source, "--radius", 0)
    assert [(row["left"], row["right"]) for row in result.rows] == [("1", "3")]
    assert "Left 3 rows out of the pairs" in result.err
    groups = nearkin("pairs", *source, "--radius", 0, "--groups")
    assert groups.get_column("group") == ["0", "1", "2", "1", "3", "4"]


@pytest.mark.parametrize("source", ["titles.csv", "titles.nk"])
@pytest.mark.parametrize("max_queries", [1000, 150])
def test_suggested_radius_finds_the_duplicates(nearkin, monkeypatch, source, max_queries):
    monkeypatch.setattr(pairs, "MAX_REPORT_QUERIES", max_queries)
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(2000)]
    titles = [" ".join(rng.choice(words, 8)) for _ in range(150)]
    Path("titles.csv").write_text("\n".join(["title", *titles, *(t[7:] for t in titles[:50])]))
    nearkin("index", "titles.csv", "-o", "titles.nk")
    report = nearkin("pairs", source).out
    assert any(title in report for title in titles)
    radius = report.partition("Suggested: --radius ")[2].strip()
    found = nearkin("pairs", source, "--radius", radius).rows
    assert {int(row["right"]) - int(row["left"]) for row in found} == {150}
    assert len(found) >= 48


def test_report_on_two_items_and_on_one(nearkin):
    np.save("points.npy", [[0, 0], [3, 4]])
    assert "5       100.0%" in nearkin("pairs", "points.npy").out
    np.save("point.npy", [[0, 0]])
    assert "at least 2 items" in nearkin("pairs", "point.npy").err
