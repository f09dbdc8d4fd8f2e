"""Sequences of steps that span several panels, for each kind of item."""

import pytest
from playwright.sync_api import expect
from web import samples

import nearkin as nk
from nearkin.features.recipe import Recipe

TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"
SAMPLES = [samples.create_birds, samples.create_tickets, samples.create_images]


def answer_questions(driver, lesson, true_labels, count):
    for step in range(1, count + 1):
        a, b = driver.get_question_ids()
        assert (a, b) == lesson.question()
        is_same = true_labels[a] == true_labels[b]
        verdict = "unsure" if step == 2 else "same" if is_same else "different"
        driver.press_answer_key(verdict[0])
        driver.wait_for_step_count(step)
        assert (lesson.answers[-1].a, lesson.answers[-1].verdict) == (a, verdict)


def find_true_neighbors(lesson, row):
    return nk.Index(lesson.table, metric=lesson.distance()).nearest(k=10).ids[row].tolist()


@pytest.mark.parametrize("create_sample", SAMPLES)
def test_answers_and_name_reach_export(create_sample, tmp_path, start_server, open_page):
    table, true_labels = create_sample()
    with nk.Lesson.create(tmp_path / "work.lesson", table, 3) as lesson:
        driver = open_page(start_server(lesson))
        answer_questions(driver, lesson, true_labels, 3)
        expect(driver[".chart"]).to_be_visible()
        driver[".groups .name"].first.click()
        driver.keyboard.type("Sad ducks\n")
        expect(driver[".legend"]).to_contain_text("Sad ducks")
        exported = driver.export_csv()
        driver.page.close()
        assert [int(row["group"]) for row in exported] == lesson.labels.tolist()
    assert "Sad ducks" in {row["group_name"] for row in exported}
    assert table.get_strings(table.names[0])[5] in exported[5].values()


def test_lost_server_keeps_question_and_lesson_resumes(tmp_path, start_server, open_page):
    table, true_labels = samples.create_birds()
    with nk.Lesson.create(tmp_path / "work.lesson", table, 3) as lesson:
        server = start_server(lesson)
        driver = open_page(server)
        answer_questions(driver, lesson, true_labels, 1)
        question = driver.get_question_ids()
        server.close()
    driver.press_answer_key("s")
    expect(driver[".toast"]).to_contain_text("Not saved")
    expect(driver[".banner"]).to_contain_text("The server is gone")
    assert driver.get_question_ids() == question

    with nk.Lesson.open(tmp_path / "work.lesson") as resumed, start_server(resumed) as server:
        driver.open_url(server.url)
        driver.wait_for_step_count(1)
        assert driver.get_question_ids() == question
        driver.close_after_disconnection()


@pytest.mark.parametrize("method", ["guided", "lego"])
def test_picked_pair_answer_updates_distance_map_and_neighbors(method, start_server, open_page):
    lesson = nk.Lesson(samples.create_birds()[0], 3, method=method)
    driver = open_page(start_server(lesson))
    a, b = int(lesson.map()[:, 0].argmin()), int(lesson.map()[:, 0].argmax())
    rows = [lesson.table.take_rows([row]) for row in (a, b)]
    distance_before = lesson.distance()(*rows)

    driver.click_point(lesson, a)
    driver.click_point(lesson, b)
    expect(driver[".question .distance"]).to_contain_text("distance")
    expect(driver[".hits li"]).to_have_count(10)
    assert driver.get_question_ids() == (a, b)
    assert driver.get_hit_ids() == find_true_neighbors(lesson, a)
    displayed = [driver[".question .distance"].inner_text().removeprefix("distance")]
    points = driver.capture_points()

    driver.get_button("Same").click()
    driver.wait_for_step_count(1)
    displayed += [driver[f".last-pair .{name}"].inner_text() for name in ("before", "after")]
    expected = [distance_before, distance_before, lesson.distance()(*rows)]
    assert list(map(float, displayed)) == pytest.approx(expected, rel=0.01)
    assert displayed[1] != displayed[2] and driver.capture_points() != points
    assert driver.get_hit_ids() == find_true_neighbors(lesson, a)
    moved_count = len(lesson.changed)
    expect(driver[".effect-summary"]).to_contain_text(f"{moved_count or 'No'} item")


def test_reopened_model_lesson_encodes_only_typed_text(
    tmp_path, start_server, open_page, monkeypatch
):
    pytest.importorskip("onnxruntime")
    table, true_labels = samples.create_tickets(30)
    nk.Lesson.create(tmp_path / "work.lesson", table, 3, model=TEXT_MODEL).close()
    encoded_counts, transform = [], Recipe.transform

    def count_encoded_rows(self, rows, **options):
        features = transform(self, rows, **options)
        encoded_counts.append(len(features))
        return features

    monkeypatch.setattr(Recipe, "transform", count_encoded_rows)
    with nk.Lesson.open(tmp_path / "work.lesson") as lesson:
        driver = open_page(start_server(lesson))
        answer_questions(driver, lesson, true_labels, 1)
        expect(driver[".last-pair"]).to_contain_text("distance")
        driver[".groups .item"].first.click()
        expect(driver[".hits li"]).to_have_count(10)
        driver.export_csv()
        assert encoded_counts == []
        driver.search_text("give my money back")  # It shares no word with the refund tickets.
        assert true_labels[driver.get_hit_ids()[:3]].tolist() == [1, 1, 1]
        assert encoded_counts == [1]
        driver.page.close()
