"""Image models, with real weights from the Hugging Face Hub, on scikit-learn's two photographs."""

import pickle
import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from sklearn.datasets import load_sample_images

from nearkin import FileError, Index
from nearkin.features.encoders.image_model import DEFAULT_IMAGE_MODEL
from nearkin.features.models import ModelReference, is_extra_installed
from nearkin.features.recipe import Recipe
from nearkin.files.reading import read
from nearkin.tables.images import ImageColumn

pytestmark = pytest.mark.skipif(not is_extra_installed("images"), reason="needs nearkin[images]")

EDITS = {
    "original": lambda image: image,
    "resized": lambda image: image.reduce(2),
    "cropped": lambda image: image.crop((30, 25, image.width - 5, image.height - 10)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
}


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    """Four versions each of a pagoda, a lake and a flower."""
    directory = tmp_path_factory.mktemp("photos")
    china, flower = map(Image.fromarray, load_sample_images().images)
    scenes = [china.crop((30, 20, 340, 330)), china.crop((340, 120, 640, 420)), flower]
    for index, scene in enumerate(scenes):
        for name, edit in EDITS.items():
            edit(scene).save(directory / f"{index}-{name}.jpg")
    return directory


@pytest.fixture(scope="module")
def table(photo_directory):
    return read(photo_directory).table


@pytest.mark.parametrize("model", [None, "timm/resnet18.a1_in1k", "facebook/dinov2-small"])
def test_edited_copies_are_each_others_nearest(table, monkeypatch, model):
    monkeypatch.delenv("NEARKIN_AUTO_MODELS")
    index = Index(table, "features", model=model)
    assert (model or DEFAULT_IMAGE_MODEL) in index.distance.recipe.notes[0]
    assert (index.nearest(k=3).ids // 4 == np.arange(12)[:, None] // 4).all()


def test_stored_index_finds_a_file_at_distance_zero(table, photo_directory):
    index = pickle.loads(pickle.dumps(Index(table, "features", model=DEFAULT_IMAGE_MODEL)))
    distances, ids = index.nearest(read(photo_directory / "1-original.jpg").table, k=1)
    assert (distances.item(), ids.item()) == (0, 6)


def test_only_new_content_is_decoded(table, photo_directory, tmp_path, monkeypatch):
    recipe, known = Recipe.fit(table, model=DEFAULT_IMAGE_MODEL), table.take_rows([0, 1])
    features = recipe.transform(known)
    for source, name in [("0-cropped", "a"), ("2-original", "b"), ("2-original", "c")]:
        shutil.copy(photo_directory / f"{source}.jpg", tmp_path / f"{name}.jpg")
    decoded, decode_image = [], ImageColumn.decode_image

    def record_path(self, row, *arguments):
        decoded.append(self.paths[row].name)
        return decode_image(self, row, *arguments)

    later = read(tmp_path).table
    monkeypatch.setattr(ImageColumn, "decode_image", record_path)
    actual = recipe.with_cached_features(known, features).transform(later)
    assert decoded == ["b.jpg"]
    np.testing.assert_array_equal(actual[0], features[1])


def test_directory_needs_safetensors(table, tmp_path):
    source = ModelReference.from_name("timm/resnet18.a1_in1k").fetch_files("model.safetensors")
    shutil.copy(source / "config.json", tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(FileError, match=r"no model\.safetensors"):
        Recipe.fit(table, model=tmp_path)
    (tmp_path / "model.safetensors").symlink_to(source / "model.safetensors")
    assert Recipe.fit(table, model=tmp_path).feature_count == 512
