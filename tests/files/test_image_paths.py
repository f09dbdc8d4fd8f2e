"""A column of image paths is read as images, and only from inside one directory."""

import pytest
from PIL import Image

from nearkin import InputError
from nearkin.files.options import ReadOptions
from nearkin.files.reading import read
from nearkin.files.writing import write_table
from nearkin.tables.table import Table

PATHS = [f"photos/{number}.png" for number in range(4)]


@pytest.fixture
def read_paths(tmp_path):
    (tmp_path / "data" / "photos").mkdir(parents=True)
    for number, path in enumerate(PATHS):
        Image.new("L", (8, 8), number).save(tmp_path / "data" / path)
    Image.new("L", (8, 8), 200).save(tmp_path / "outside.png")

    def write_and_read(paths, **options):
        rows = "".join(f"{number},{path}\n" for number, path in enumerate(paths))
        (tmp_path / "data" / "a.csv").write_text(f"n,photo\n{rows}")
        return read(tmp_path / "data" / "a.csv", ReadOptions(**options))

    return write_and_read


def test_paths_become_images_and_are_exported_as_typed(read_paths, tmp_path):
    paths = [*PATHS, "photos\\1.png"]
    table = Table.from_state(read_paths(paths).table.to_state())
    assert table.get_column("photo").values[:, 0].tolist() == [0, 1, 2, 3, 1]
    write_table(table, tmp_path / "out.jsonl")
    assert read(tmp_path / "out.jsonl").table.get_strings("photo") == paths


@pytest.mark.parametrize("spelling", ["../outside.png", "{}/outside.png", "link.png", "gone.png"])
def test_row_whose_image_is_not_inside_is_skipped(read_paths, tmp_path, spelling):
    (tmp_path / "data" / "link.png").symlink_to(tmp_path / "outside.png")
    result = read_paths([*PATHS, spelling.format(tmp_path)])
    assert result.table.get_column("photo").values[:, 0].tolist() == [0, 1, 2, 3]
    assert "skipped 1 row" in result.notes[-1] and "line 6" in result.notes[-1]


def test_named_directory_replaces_that_of_the_table(read_paths, tmp_path):
    result = read_paths(["outside.png"] * 2)
    assert result.table.infer_content("photo") == "text"
    assert "--image-directory" in result.notes[-1]
    table = read_paths(["outside.png"] * 2, image_directory=tmp_path).table
    assert table.get_column("photo").values[:, 0].tolist() == [200, 200]
    with pytest.raises(InputError, match="name no image inside"):
        read_paths(PATHS, image_directory=tmp_path)


@pytest.mark.parametrize("options", [{"read_images": False}, {"expected": ("n",)}])
def test_paths_stay_text_when_images_are_not_requested(read_paths, options):
    assert read_paths(PATHS, **options).table.infer_content("photo") == "text"
