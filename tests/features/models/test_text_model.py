"""Sentence models, with real weights from the Hugging Face Hub, against sentence-transformers."""

import json
import pickle
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from nearkin import FileError, Index, InputError, Lesson
from nearkin.features.encoders.text_model import SentenceEmbedder
from nearkin.features.model_selection import DEFAULT_TEXT_MODEL
from nearkin.features.models import ModelReference, is_extra_installed
from nearkin.features.recipe import Recipe
from nearkin.tables.table import as_table

pytestmark = pytest.mark.skipif(not is_extra_installed("models"), reason="needs nearkin[models]")
needs_reference = pytest.mark.skipif(
    not find_spec("sentence_transformers"), reason="needs sentence-transformers"
)

ORIGINAL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "My card was stolen",
    "Somebody took my Visa",
    "My cart was swollen with the rain of this week",
    "  Café №5: 東京!  ",
    "",
    "and then it rained " * 60,
]


@pytest.fixture(scope="module")
def recipe():
    return Recipe.fit(TEXTS, model=DEFAULT_TEXT_MODEL)


def copy_model(directory, pooling=None):
    """Write the default model's ONNX graph beside the settings of its original."""
    shutil.copytree(
        ModelReference.from_name(ORIGINAL_MODEL).fetch_files(),
        directory,
        ignore=shutil.ignore_patterns("*.safetensors", "onnx"),
    )
    source = ModelReference.from_name(DEFAULT_TEXT_MODEL).fetch_files("onnx/model.onnx")
    (directory / "model.onnx").symlink_to(source / "onnx/model.onnx")
    if pooling:
        settings = {"word_embedding_dimension": 384, "pooling_mode": pooling}
        (directory / "1_Pooling/config.json").write_text(json.dumps(settings))
    return directory


def encode_with_reference(model, texts, **options):
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(str(model), device="cpu")
    return reference.encode(texts, normalize_embeddings=True, **options)


def test_auto_uses_the_model_for_english_prose(monkeypatch, recipe):
    monkeypatch.delenv("NEARKIN_AUTO_MODELS")
    automatic = Recipe.fit(TEXTS, model="auto")
    assert DEFAULT_TEXT_MODEL in automatic.notes[0]
    features = automatic.transform(TEXTS)
    assert features[0] @ features[1] > features[0] @ features[2]


@needs_reference
def test_default_model_equals_sentence_transformers(recipe):
    assert recipe.encoders["text"].settings.max_tokens == 256  # From the original's settings.
    expected = encode_with_reference(ORIGINAL_MODEL, TEXTS)
    np.testing.assert_allclose(recipe.transform(TEXTS), expected, rtol=0, atol=1e-4)


@needs_reference
@pytest.mark.parametrize("pooling", ["cls", "max", "lasttoken"])
def test_pooling_equals_sentence_transformers(tmp_path, recipe, pooling):
    directory = copy_model(tmp_path / "model", pooling)
    original = ModelReference.from_name(ORIGINAL_MODEL).fetch_files("model.safetensors")
    (directory / "model.safetensors").symlink_to(original / "model.safetensors")
    actual = Recipe.fit(TEXTS, model=directory).transform(TEXTS)
    np.testing.assert_allclose(actual, encode_with_reference(directory, TEXTS), rtol=0, atol=1e-4)
    assert np.abs(actual - recipe.transform(TEXTS)).max() > 0.01


@needs_reference
def test_e5_gets_its_prefix():
    model = "intfloat/e5-small-v2"
    expected = encode_with_reference(model, TEXTS[:3], prompt="query: ")
    actual = Recipe.fit(TEXTS, model=model).transform(TEXTS[:3])
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


def test_vector_is_the_same_alone_and_after_storage(recipe):
    texts = [f"order {number} is late" for number in range(20)]
    restored = pickle.loads(pickle.dumps(recipe))
    np.testing.assert_array_equal(restored.transform(texts[7:8])[0], recipe.transform(texts)[7])


def test_end_of_a_long_text_counts():
    preamble = "This agreement is made between the parties below. " * 70
    endings = ["The cat sleeps. " * 40, "Interest rates rose. " * 40, "A kitten naps. " * 40]
    index = Index([preamble + ending for ending in endings], "features", model=DEFAULT_TEXT_MODEL)
    distances, ids = index.nearest(k=2)
    assert ids[0].tolist() == [2, 1]
    assert distances.min() > 0.01


def test_version1_recipe_still_truncates(recipe):
    state = recipe.to_state()
    del state["encoders"][0]["settings"]
    texts = ["word " * 510 + ending for ending in ("cat", "dog")] + ["word " * 509 + "cat"]
    features = Recipe.from_state(state).transform(texts)
    assert (features[0] == features[1]).all()
    assert (features[0] != features[2]).any()


def test_version1_lesson_gets_its_stored_features(tmp_path):
    source = Path(__file__).parents[2] / "teach/version1/encoder-sentences.lesson"
    with Lesson.open(shutil.copy(source, tmp_path)) as lesson:
        uncached = Recipe.from_state(lesson.recipe.to_state())
        expected = lesson.recipe.transform(lesson.table)
        np.testing.assert_allclose(uncached.transform(lesson.table), expected, rtol=0, atol=1e-6)


def test_cached_and_repeated_texts_are_not_encoded_again(recipe, monkeypatch):
    features = recipe.transform(TEXTS)
    cached = recipe.with_cached_features(as_table(TEXTS), features).refit(as_table(TEXTS[:2]))
    encoded, embed_texts = [], SentenceEmbedder.embed_texts

    def record_texts(self, texts, *arguments):
        encoded.extend(texts)
        return embed_texts(self, texts, *arguments)

    monkeypatch.setattr(SentenceEmbedder, "embed_texts", record_texts)
    actual = cached.transform([TEXTS[2], "new", "new", TEXTS[0]])
    assert encoded == ["new"]
    np.testing.assert_array_equal(actual[[0, 3]], features[[2, 0]])


def test_external_weights_behind_a_symbolic_link(tmp_path, recipe):
    import onnxruntime

    directory = copy_model(tmp_path / "model")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    key = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(key, "model.onnx_data")
    onnxruntime.InferenceSession(directory / "model.onnx", options)
    (directory / "model.onnx").unlink()
    for name in ("model.onnx", "model.onnx_data"):  # As in the hub's cache of blobs.
        (tmp_path / f"{name}.blobs").mkdir()
        (directory / name).symlink_to((tmp_path / name).rename(tmp_path / f"{name}.blobs" / "0"))
    actual = Recipe.fit(TEXTS, model=directory).transform(TEXTS)
    np.testing.assert_allclose(actual, recipe.transform(TEXTS), atol=1e-5)


def test_changed_model_is_refused(recipe):
    state = recipe.to_state()
    state["encoders"][0]["probe"] = -state["encoders"][0]["probe"]
    with pytest.raises(InputError, match="has changed"):
        Recipe.from_state(state).transform(TEXTS)


def test_directory_without_weights_is_refused(tmp_path):
    with pytest.raises(FileError, match=r"has no onnx/model\.onnx"):
        Recipe.fit(TEXTS, model=tmp_path)
