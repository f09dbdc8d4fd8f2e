import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import nearkin as nk
from nearkin.features.distance import Distance
from nearkin.storage.archive import read_archive


@pytest.fixture(scope="module")
def taught():
    rows = np.random.default_rng(0).normal(size=(700, 71)).astype(np.float32)
    lesson = nk.Lesson(rows, 3)
    lesson.answer(0, 1, "same")
    return rows, lesson.distance()


def test_embedding_bits_do_not_depend_on_the_batch(taught):
    rows, distance = taught
    whole = distance.embed(rows)
    for batch in (slice(5, 6), slice(3, 10), slice(100, 700)):
        np.testing.assert_array_equal(distance.embed(rows[batch]), whole[batch])
    np.testing.assert_array_equal(distance.embed(np.asfortranarray(rows)), whole)
    np.testing.assert_array_equal(Distance.from_state(distance.to_state()).embed(rows), whole)
    assert (
        distance(rows[0], rows[1]) == nk.Index(whole[1:2]).nearest(whole[:1], k=1).distances[0, 0]
    )


@pytest.mark.parametrize("part", ["centre", "matrix", "landmarks", "memberships"])
def test_stored_embedding_with_a_wrong_shape_is_rejected(taught, part):
    state = taught[1].to_state()
    state["embedding"][part] = state["embedding"][part][1:]
    with pytest.raises(nk.FormatError, match="damaged"):
        Distance.from_state(state)


def test_mahalanobis_equals_the_quadratic_form_in_any_units():
    random = np.random.default_rng(0)
    units = np.array([1e-8, 1, 1e8])
    factor = random.normal(size=(2, 3)) / units
    u, v = random.normal(size=(2, 3)) * units
    assert nk.mahalanobis(factor.T @ factor)(u, v) == pytest.approx(
        np.linalg.norm(factor @ (u - v))
    )


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 2, 3]], "square"),
        ([[1, 1], [0, 1]], "symmetric"),
        ([[1, 2], [2, 1]], "semi-definite"),
        ([[1, 0], [0, np.nan]], "row 1"),
    ],
)
def test_invalid_mahalanobis_matrix_is_rejected(matrix, message):
    with pytest.raises(nk.MetricError, match=message):
        nk.mahalanobis(matrix)


def recover_landmark_rows(path):
    """Map an index file's landmarks back to features, through the inverse of its matrix."""
    with path.open("rb") as file:
        embedding = read_archive(file, path.name)["distance"]["embedding"]
    return embedding["landmarks"] @ np.linalg.pinv(embedding["matrix"]) + embedding["centre"]


def teach_private_rows(row_count, feature_count, method="guided"):
    rows = np.random.default_rng(0).normal(size=(row_count, feature_count))
    lesson = nk.Lesson(rows, 3, method=method)
    for row in range(8):
        lesson.answer(row, row + 8, "same" if row % 2 else "different")
    lesson.assign_group(16, "single")
    return rows, lesson.distance()


def test_lesson_rows_cannot_be_recovered_from_an_index(tmp_path):
    rows, distance = teach_private_rows(400, 20)
    nk.Index(np.eye(2, 20), metric=distance).save(tmp_path / "dummy.nk")
    recovered = recover_landmark_rows(tmp_path / "dummy.nk")
    assert 0 < len(recovered) <= len(rows) / 5
    # No recovered point is much nearer to a row than the rows are to each other.
    assert cdist(recovered, rows).min() > 0.5 * pdist(rows).min()


@pytest.mark.parametrize("method", ["guided", "lego"])
def test_stored_axes_do_not_span_the_rows_of_a_small_lesson(method):
    rows, distance = teach_private_rows(20, 600, method)
    centered, matrix = rows - distance.embedding.centre, distance.embedding.matrix
    residuals = centered - centered @ matrix @ np.linalg.pinv(matrix)
    assert (np.linalg.norm(residuals, axis=1) > 0.1 * np.linalg.norm(centered, axis=1)).all()
