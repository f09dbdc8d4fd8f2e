"""The commands with `--scheduler`, on a local cluster."""

import socket

import numpy as np
import pandas as pd
import pytest

import nearkin as nk
from nearkin.cli import dask_source as command
from nearkin.cli.app import run_command

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "name": ["".join(rng.choice(list("abñ,"), rng.integers(1, 7))) for _ in range(130)],
        "lat": rng.integers(40, 50, 130) / 1,
        "lon": rng.integers(0, 9, 130),
        "vector": list(rng.integers(0, 4, (130, 3)) / 2),
    }
)
# Eleven parts, so that part.10 would sort before part.2; the second has no rows.
BOUNDARIES = [0, 3, 3, 60, *range(67, 110, 7), 130]


def write_partitions(frame, directory):
    directory.mkdir()
    for number in range(len(BOUNDARIES) - 1):
        part = frame[BOUNDARIES[number] : BOUNDARIES[number + 1]]
        part.to_parquet(directory / f"part.{number}.parquet", index=False)
    (directory / "_SUCCESS").touch()
    frame.to_parquet(directory.with_suffix(".parquet"), index=False)
    return directory


@pytest.fixture
def directory(tmp_path):
    return write_partitions(FRAME, tmp_path / "parts")


@pytest.fixture
def nearkin(cluster, capsys):
    def run_cli(*arguments, address=cluster.scheduler_address):
        extra = [] if address is None else ["--scheduler", address]
        return run_command([*map(str, arguments), *extra]), *capsys.readouterr()

    return run_cli


@pytest.mark.parametrize(
    "line",
    [
        "search SOURCE abba ñ -k 4 --columns name",
        "search SOURCE 45,3 --radius 200 --metric haversine --columns lat,lon",
        "search SOURCE -k 2",
        "pairs SOURCE --radius 0.9 --columns lat,lon --metric features",
        "pairs SOURCE --radius 1 --columns name --groups",
    ],
)
def test_directory_on_cluster_matches_single_file(nearkin, directory, line):
    name, _, *options = line.split()
    code, expected, _ = nearkin(name, directory.with_suffix(".parquet"), *options, address=None)
    assert code == 0 and expected.count("\n") > 5
    assert nearkin(name, directory, *options)[:2] == (0, expected)


@pytest.mark.parametrize("options", [[], ["--groups"], ["--where", "lon<5"]])
def test_blank_rows_on_cluster_match_single_file(nearkin, tmp_path, options):
    frame = FRAME.assign(name=FRAME["name"].mask(FRAME.index % 20 == 0))
    directory = write_partitions(frame, tmp_path / "blank")
    options = ["--radius", 0, "--columns", "name", *options]
    expected = nearkin("pairs", directory.with_suffix(".parquet"), *options, address=None)[1]
    code, output, message = nearkin("pairs", directory, *options)
    assert (code, output) == (0, expected) and output.count("\n") > 5
    assert "out of the pairs, as the compared columns are blank" in message


def test_lesson_distance_applies_beyond_the_head_rows(nearkin, directory, monkeypatch):
    monkeypatch.setattr(command, "MAX_HEAD_ROWS", 20)
    code, _, message = nearkin("pairs", directory, "--radius", 1, "--columns", "name,lat")
    assert code == 1 and "only the first 20 rows" in message

    lesson = directory.with_suffix(".lesson")
    with nk.Lesson.create(lesson, FRAME[["lat", "lon"]][:50], clusters=2) as fitted_lesson:
        fitted_lesson.answer(0, 1, "different")
        expected = nk.Index(FRAME, fitted_lesson.distance()).nearest(k=1)
    output = directory.with_name("out.parquet")
    assert nearkin("search", directory, "-k", 1, "--lesson", lesson, "-o", output)[0] == 0
    result = pd.read_parquet(output)
    assert result["id"].tolist() == expected.ids[:, 0].tolist()
    assert result["name"].tolist() == FRAME["name"][result["id"]].tolist()
    assert result["lon"].dtype.kind == "i"


def test_invalid_directory_error_names_the_cause(nearkin, directory, tmp_path):
    def get_error_message(source, *options):
        code, _, message = nearkin("pairs", source, "--radius", 1, *options)
        assert code == 1
        return message

    with_missing_value = write_partitions(
        FRAME.assign(lat=FRAME["lat"].mask(FRAME.index == 100)), tmp_path / "gap"
    )
    assert "row 100 of column 'lat'" in get_error_message(
        with_missing_value, "--columns", "lat,lon"
    )
    assert "the workers see no such directory" in get_error_message(tmp_path / "missing")
    (tmp_path / "bare").mkdir()
    assert "there are none in" in get_error_message(tmp_path / "bare")
    assert "is an input" in get_error_message(directory, "-o", directory / "part.0.parquet")
    FRAME[["lat"]].to_parquet(directory / "part.4.parquet")
    assert "part.4.parquet has the columns 'lat'" in get_error_message(directory)
    (directory / "part.4.parquet").write_bytes(b"PAR1 cut off")
    assert "part.4.parquet is damaged" in get_error_message(directory)
    FRAME.to_parquet(directory / "part.4.parquet", index=False)
    content = (directory / "part.4.parquet").read_bytes()
    (directory / "part.4.parquet").write_bytes(content[:4] + b"\xff" * 200 + content[204:])
    assert "part.4.parquet is damaged" in get_error_message(directory)


def test_unreachable_scheduler_is_reported(nearkin, directory, monkeypatch):
    monkeypatch.setattr(command, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        code, _, message = nearkin("pairs", directory, "--radius", 1, address=address)
    assert code == 1 and f"cannot connect to a Dask scheduler at {address}" in message
    assert "needs an address" in nearkin("pairs", directory, "--radius", 1, address="")[2]
