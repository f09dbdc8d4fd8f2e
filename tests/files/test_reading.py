"""What holds for every format, and the formats that need few tests."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

from nearkin import FileError, InputError
from nearkin.features.recipe import Recipe
from nearkin.files.reading import attach_previews, read
from nearkin.tables.table import as_table

FRAME = pl.DataFrame(
    {
        "code": ["007", "008", None, "010"],
        "mass": [1.234, None, 3.0, 7.5],
        "count": [1, 2, None, 9],
        "ok": [True, False, True, True],
        "day": [dt.date(2024, 3, day) for day in (1, 2, 5, 9)],
    }
)
WRITERS = {
    "csv": FRAME.write_csv,
    "parquet": FRAME.write_parquet,
    "jsonl": FRAME.write_ndjson,
    "json": FRAME.write_json,
    "xlsx": FRAME.write_excel,
}


@pytest.mark.parametrize("extension", WRITERS)
def test_every_format_gives_the_features_of_the_frame(tmp_path, extension):
    WRITERS[extension](tmp_path / f"a.{extension}")
    table, recipe = read(tmp_path / f"a.{extension}").table, Recipe.fit(FRAME)
    assert table.get_strings("code") == ["007", "008", "", "010"]
    assert Recipe.fit(table).roles == recipe.roles
    np.testing.assert_array_equal(recipe.transform(table), recipe.transform(FRAME))
    np.testing.assert_array_equal(
        table.compute_fingerprints(), as_table(FRAME).compute_fingerprints()
    )


def test_arrays_are_read_without_pickle(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(8, dtype=">f2").reshape(2, 2, 2))
    vectors = read(tmp_path / "a.npy").table.get_vectors("vector")
    assert vectors.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    np.save(tmp_path / "b.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="object"):
        read(tmp_path / "b.npy")


@pytest.mark.parametrize("extension", ["xlsx", "parquet", "npy", "npz", "png", "csv.gz"])
def test_file_with_wrong_extension_is_named(read_content, extension):
    with pytest.raises(InputError, match=f"a.{extension}"):
        read_content("x,y\n1,2\n" * 10, f"a.{extension}")


def test_missing_file_is_named(tmp_path):
    with pytest.raises(FileError, match=r"cannot read .*nothing\.csv"):
        read(tmp_path / "nothing.csv")


def test_embeddings_take_previews_from_a_directory(tmp_path):
    directory = tmp_path / "texts"
    directory.mkdir()
    (directory / "b.txt").write_bytes("zwei\r\n".encode("utf-16"))
    (directory / "a.txt").write_text("one")
    np.save(tmp_path / "two.npy", np.eye(2))
    np.save(tmp_path / "three.npy", np.eye(3))
    table = attach_previews(read(tmp_path / "two.npy"), read(directory)).table
    assert table.get_strings("text") == ["one", "zwei"]
    assert Recipe.fit(table).transform(table).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="3 embeddings but 2 previews"):
        attach_previews(read(tmp_path / "three.npy"), read(directory))
