"""Images are compared as they look, and a broken one does not stop the others."""

import hashlib
import io

import numpy as np
import pytest
from PIL import Image

from nearkin import InputError
from nearkin.files.reading import read
from nearkin.tables.table import Table

SHAPE = np.zeros((32, 32), np.uint8)
SHAPE[:16, 8:] = 255


def read_pixels(path):
    return read(path).table.get_column("image").values.astype(int)


def test_image_is_the_same_however_it_is_saved(tmp_path):
    upright, rotation = Image.fromarray(SHAPE), Image.Exif()
    rotation[0x0112] = 6
    (tmp_path / "more").mkdir()
    upright.save(tmp_path / "a.png")
    upright.convert("P").save(tmp_path / "b.GIF")
    Image.fromarray(SHAPE.astype(np.uint16) * 257).save(tmp_path / "c.png")
    Image.fromarray(np.dstack([SHAPE * 0] * 3 + [255 - SHAPE])).save(tmp_path / "d.png")
    upright.rotate(90).save(tmp_path / "more" / "e.png", exif=rotation)
    (tmp_path / "._a.png").write_text("hidden")
    (tmp_path / "notes.txt").write_text("other")
    result = read(tmp_path)
    assert result.table.get_strings("file") == ["a.png", "b.GIF", "c.png", "d.png", "more/e.png"]
    assert result.notes == ["skipped 1 other file, such as notes.txt"]
    assert len(np.unique(result.table.get_column("image").values, axis=0)) == 1
    preview = Image.open(io.BytesIO(result.table.get_preview(4)))
    np.testing.assert_array_equal(preview, SHAPE)
    assert not preview.getexif()


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_white_shapes_on_transparency_are_visible_and_distinct(tmp_path, mode):
    for name, alpha in (("a", SHAPE), ("b", SHAPE.T)):
        channels = [np.full_like(SHAPE, 255)] * (len(mode) - 1)
        Image.fromarray(np.dstack([*channels, alpha])).save(tmp_path / f"{name}.png")
    first, second = read_pixels(tmp_path)
    assert np.ptp(first) == np.ptp(second) == np.abs(first - second).max() == 255


@pytest.mark.parametrize("extension", ["png", "pgm", "tif"])
def test_12_bit_images_share_one_scale(tmp_path, extension):
    for name, level in (("a", 4095), ("b", 819)):
        Image.fromarray((SHAPE > 0) * np.uint16(level)).save(tmp_path / f"{name}.{extension}")
    column = read(tmp_path).table.get_column("image")
    assert column.values.max(axis=1).tolist() == [255, 51]
    query = read(tmp_path / f"b.{extension}").table.get_column("image")
    np.testing.assert_array_equal(query.get_pixels(column.white_level), column.values[1:])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_tiff_is_not_a_negative(tmp_path, dtype):
    Image.fromarray(SHAPE).save(tmp_path / "a.png")
    stream = io.BytesIO()
    Image.fromarray((SHAPE == 0) * dtype(np.iinfo(dtype).max)).save(stream, "TIFF")
    photometric_entry = b"\x06\x01\x03\x00\x01\x00\x00\x00"
    content = stream.getvalue().replace(photometric_entry + b"\1", photometric_entry + b"\0")
    (tmp_path / "b.tif").write_bytes(content)
    np.testing.assert_array_equal(*read_pixels(tmp_path))


def test_further_pages_are_reported(tmp_path):
    pages = [Image.fromarray(SHAPE), Image.fromarray(SHAPE.T)]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    pages[0].save(tmp_path / "b.tif")
    assert read(tmp_path).notes == ["read only the first page or frame of 1 file: 'a.tif'"]


def test_broken_images_are_skipped_and_named(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8))
    noise.save(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:1000])
    (tmp_path / "c.png").write_bytes(b"")
    # Orientation 3, and an XResolution that is text where a fraction belongs.
    entries = b"\x12\x01\x03\0\1\0\0\0\3\0\0\0" + b"\x1a\x01\x02\0\4\0\0\0abc\0"
    noise.save(tmp_path / "d.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + b"\0\0\0\0")
    result = read(tmp_path)
    assert result.table.get_strings("file") == ["a.jpg", "d.jpg"]
    assert result.notes == ["skipped 2 images that cannot be read: 'b.jpg', 'c.png'"]
    upright, rotated = result.table.get_column("image").values.reshape(2, -1, 3)
    np.testing.assert_array_equal(upright, rotated[::-1])
    with pytest.raises(InputError, match=r"b\.jpg is not an image"):
        read(tmp_path / "b.jpg")


def test_full_image_is_decoded_only_while_its_file_is_known(tmp_path):
    path = tmp_path / "a.png"
    Image.new("L", (400, 300), 9).save(path)
    table = read(tmp_path).table
    column = Table.concat_rows([table, table]).take_rows([1]).get_column("image")
    stored = Table.from_state(table.to_state()).get_column("image")
    assert column.digests.tobytes() == hashlib.sha256(path.read_bytes()).digest()
    assert stored.digests.tobytes() == column.digests.tobytes()
    assert (column.decode_image(0).size, column.decode_image(0).mode) == ((400, 300), "RGB")
    assert (stored.has_file(0), stored.decode_image(0).size) == (False, (192, 144))
    assert str(tmp_path) not in repr(table.to_state())
    Image.new("L", (4, 4)).save(path)
    with pytest.raises(InputError, match="has changed"):
        column.decode_image(0)
