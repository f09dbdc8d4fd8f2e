"""What `model="auto"` chooses, and which settings a model is run with. No model is loaded."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from nearkin import FileError, InputError
from nearkin.features import model_selection
from nearkin.features.models import ModelReference
from nearkin.features.recipe import Recipe
from nearkin.features.sentence_settings import SentenceSettings
from nearkin.files.reading import read

ENGLISH = ["How do I reset the password of my account?", "The parcel is late and it was broken"]
GERMAN = ["Wie setze ich das Passwort meines Kontos zurück?", "Das Paket kam spät und war kaputt"]
DISABLED = "NEARKIN_AUTO_MODELS is 0"


def get_note(rows):
    (note,) = Recipe.fit(rows, model="auto").notes
    return note


@pytest.mark.parametrize(
    ("texts", "reason"),
    [
        (ENGLISH, DISABLED),
        (GERMAN, "not English prose"),
        (
            ["パスワードを忘れてしまったので再設定の方法を教えていただけますか"] * 2,
            "not English prose",
        ),
        (["Ann Lee", "Bo Ray"], "short names"),
    ],
)
def test_reason_for_spelling_is_stated(texts, reason):
    note = get_note(texts)
    assert "by spelling" in note
    assert reason in note


def test_long_encoding_is_not_started(monkeypatch):
    monkeypatch.setattr(model_selection, "MAX_AUTO_CHARACTERS", 50)
    assert "more than a few minutes" in get_note(ENGLISH)


def test_missing_extra_and_failed_download_fall_back(monkeypatch):
    def fail_download(name):
        raise FileError("the model could not be downloaded")

    monkeypatch.delenv("NEARKIN_AUTO_MODELS")
    monkeypatch.setattr(ModelReference, "from_name", fail_download)
    monkeypatch.setattr(model_selection, "is_extra_installed", lambda extra: False)
    assert "nearkin[models]" in get_note(ENGLISH)
    monkeypatch.setattr(model_selection, "is_extra_installed", lambda extra: True)
    assert "could not be downloaded" in get_note(ENGLISH)


def draw_page(rng):
    page = Image.new("RGB", (600, 800), (246, 242, 230))
    for y in range(40, 760, 16):
        ImageDraw.Draw(page).text((30, y), " ".join(map(str, rng.integers(9999, size=18))), "black")
    return page


def draw_scene(rng, mode="RGB"):
    colors = Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8))
    return colors.resize((300, 200), Image.Resampling.BICUBIC).convert(mode)


@pytest.mark.parametrize(
    ("draw_image", "reason"),
    [
        (draw_scene, DISABLED),
        (lambda rng: draw_scene(rng, "L"), DISABLED),
        (lambda rng: draw_scene(rng, "L").resize((28, 28)), "digits or scans"),
        (draw_page, "digits or scans"),
    ],
)
def test_only_photographs_get_an_image_model(tmp_path, draw_image, reason):
    rng = np.random.default_rng(0)
    for index in range(3):
        draw_image(rng).save(tmp_path / f"{index}.png")
    assert reason in get_note(read(tmp_path).table)


def read_settings(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return SentenceSettings.from_model(ModelReference.from_name(str(directory)))


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({}, "mean"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "cls"),
        ({"pooling_mode_lasttoken": True}, "lasttoken"),
        ({"pooling_mode": "cls"}, "cls"),
        ({"pooling_mode": ["max"]}, "max"),
    ],
)
def test_pooling_mode_is_read_in_both_notations(tmp_path, pooling, expected):
    assert read_settings(tmp_path, {"1_Pooling/config.json": pooling}).pooling == expected


def test_prefix_and_length_are_read(tmp_path):
    files = {"README.md": "# E5-small-v2\n", "tokenizer_config.json": {"model_max_length": 128}}
    assert read_settings(tmp_path, files) == SentenceSettings("mean", "query: ", 128)
    files = {
        "config_sentence_transformers.json": {"prompts": {"a": "A: "}, "default_prompt_name": "a"},
        "sentence_bert_config.json": {"max_seq_length": 64},
    }
    assert read_settings(tmp_path, files) == SentenceSettings("mean", "A: ", 64)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"modules.json": [{"type": "models.Dense", "path": "2_Dense"}]}, "a Dense module"),
        ({"1_Pooling/config.json": {"pooling_mode": "weightedmean"}}, "weightedmean pooling"),
        ({"1_Pooling/config.json": {"pooling_mode": ["cls", "mean"]}}, "cls.mean pooling"),
    ],
)
def test_unsupported_settings_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_settings(tmp_path, files)


def test_model_without_a_column_of_its_modality_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs a column with the role text"):
        Recipe.fit({"x": [1, 2]}, model=tmp_path)
    (tmp_path / "config.json").write_text('{"pretrained_cfg": {}}')
    with pytest.raises(InputError, match="needs a column with the role image"):
        Recipe.fit(ENGLISH, model=tmp_path)
