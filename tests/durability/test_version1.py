"""Files in version 1 of the index format open in every release. Never regenerate them."""

import json

import numpy as np
import pytest
from durability import samples


@pytest.mark.parametrize("kind", samples.KINDS)
def test_version_1_index_keeps_its_content_and_accepts_additions(kind, tmp_path):
    expected = json.loads((samples.VERSION_1_DIRECTORY / f"{kind}.json").read_text())
    expected_distances, queries = expected.pop("distances"), samples.create_queries(kind)
    loaded = samples.load_fixture(kind)
    loaded.save(tmp_path / "copy.nk")
    for index in (loaded, samples.load_fixture(kind, tmp_path / "copy.nk")):
        content = samples.describe_index(index, queries)
        # Text and pixel features are float32, which processors may round differently.
        tolerance = 1e-5 if kind in ("taught", "pixels") else 1e-12
        np.testing.assert_allclose(content.pop("distances"), expected_distances, tolerance, 1e-14)
        assert content == expected
    has_display = kind in samples.KINDS_WITH_DISPLAY
    display = samples.create_table(samples.QUERY_IDS) if has_display else None
    assert loaded.add(queries, display=display).tolist() == [14, 15, 16]
