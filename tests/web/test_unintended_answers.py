"""The page stores no answer that the user did not mean, and loses none that the user gave."""

import time

import pytest
from playwright.sync_api import expect
from web import samples

import nearkin as nk


def count_records(lesson):
    return len(lesson.answers) + len(lesson.outcome.assignments)


@pytest.mark.parametrize("gesture", ["double_tap", "double_click", "held_enter"])
def test_repeated_input_stores_one_answer(lesson, driver, gesture):
    question = driver.get_question_ids()
    driver.wait_until_answerable()
    if gesture == "double_tap":
        start_time = time.time()
        driver.keyboard.press("s")
        driver.wait_for_step_count(1)
        driver.press_key_at("s", start_time + 0.2)
    elif gesture == "double_click":
        driver.get_button("Different").dblclick(delay=150)
    else:
        driver.get_button("Same").focus()
        for _ in range(3):  # Each further `down` is a key repeat.
            driver.keyboard.down("Enter")
            driver.wait_for_step_count(1)
            driver.wait_until_answerable()
        driver.keyboard.up("Enter")
    driver.wait_for_step_count(1)
    driver.wait_until_answerable()
    assert [(answer.a, answer.b) for answer in lesson.answers] == [question]


def test_key_press_as_other_tab_changes_question_is_not_stored(lesson, start_server, open_page):
    server = start_server(lesson)
    first, second = open_page(server), open_page(server)
    second.wait_until_answerable()
    second[".question .caption span"].first.evaluate(
        """caption => {
            window.changeTime = new Promise((resolve) => new MutationObserver(
                () => resolve(Date.now() / 1000)).observe(caption, {childList: true}));
        }"""
    )
    first.press_answer_key("s")
    change_time = second.page.evaluate("changeTime")
    second.wait_until_answerable()
    second.press_key_at("d", change_time + 0.6)
    expect(second[".toast"]).to_contain_text("Not saved")
    assert [answer.verdict for answer in lesson.answers] == ["same"]
    second.press_answer_key("u")
    first.wait_for_step_count(2)


def test_stale_tab_is_rejected_and_catches_up(lesson, driver):
    # A background tab does not poll.
    driver.page.evaluate("Object.defineProperty(document, 'hidden', {value: true}).hidden")
    driver.wait_until_answerable()
    lesson.answer(*lesson.question(), "same")
    driver.keyboard.press("d")
    expect(driver[".toast"]).to_contain_text("changed elsewhere")
    assert [answer.verdict for answer in lesson.answers] == ["same"]
    assert driver.get_question_ids() == lesson.question()


@pytest.mark.parametrize(("key", "selector"), [("s", ".question-body"), ("c", ".members")])
def test_key_stores_nothing_for_items_scrolled_out_of_view(
    key, selector, lesson, start_server, open_page
):
    driver = open_page(start_server(lesson), viewport={"width": 800, "height": 600})
    driver.open_group(lesson.groups[0].id)
    expect(driver[".group-browser .primary"]).to_be_enabled()
    driver[".groups .item"].last.hover()
    driver.press_answer_key(key)
    expect(driver[".toast"]).to_contain_text("scrolled out of view")
    expect(driver[selector]).to_be_in_viewport(ratio=0.5)
    assert count_records(lesson) == 0
    driver.press_answer_key(key)
    driver.wait_for_step_count(1)


def test_typing_names_across_tab_stores_no_answer(lesson, driver):
    driver.wait_until_answerable()
    driver[".groups .name"].first.click()
    for name in ("sad", "dusk", "Suds 12"):
        driver.keyboard.type(name)
        driver.keyboard.press("Tab")
    driver.keyboard.type("sud1")  # Tab has left the last name for a button.
    expect(driver[".legend"]).to_contain_text("Suds 12")
    assert [group.name for group in lesson.groups] == ["sad", "dusk", "Suds 12"]
    assert count_records(lesson) == 0


def test_typing_in_color_list_chooses_column_and_stores_no_answer(start_server, open_page):
    table = samples.create_birds()[0]
    lesson = nk.Lesson({**table.columns, "Sex": ["MALE", "FEMALE", "NA"] * 30}, 3)
    driver = open_page(start_server(lesson))
    driver.wait_until_answerable()
    driver.page.get_by_label("Colour by").focus()
    driver.keyboard.type("Sex")
    expect(driver[".legend-entries button"]).to_have_text(["MALE", "FEMALE", "missing"])
    assert count_records(lesson) == 0
    red, green, blue, _ = driver.read_pixel("points", *driver.compute_screen_positions(lesson)[2])
    assert abs(red - green) < 20 and abs(red - blue) < 20 and red < 220  # "NA" is grey.


def test_word_typed_outside_text_box_is_taken_back(lesson, driver):
    driver.wait_until_answerable()
    start_time = time.time()
    driver.press_key_at("d", start_time)
    driver.wait_for_step_count(1)
    driver.wait_until_answerable()
    for index, letter in enumerate("ebits", 1):
        driver.press_key_at(letter, start_time + 0.06 * index)
    expect(driver[".toast"]).to_contain_text("looked like typing")
    assert count_records(lesson) == 0


@pytest.mark.parametrize("edit", ["rename", "count", "column"])
def test_undo_names_and_reverts_last_edit_and_redo_restores_it(lesson, driver, edit):
    def get_settings():
        return [group.name for group in lesson.groups], lesson.clusters, lesson.dropped

    driver.press_answer_key("s")
    driver.wait_for_step_count(1)
    before, revision = get_settings(), lesson.revision
    if edit == "rename":
        driver[".groups .name"].first.click()
        driver.keyboard.type("Waders\n")
    elif edit == "count":
        driver.get_button("One group more").click()
    else:
        driver.open_tab("Columns")
        driver.page.get_by_label("Use noise").click()
    driver.wait_for_revision(lesson, revision + 1)
    after, description = get_settings(), lesson.next_undo.description
    assert after != before

    driver.keyboard.press("Control+z")
    expect(driver[".toast"]).to_contain_text(f"Undone: {description}")
    assert (get_settings(), len(lesson.answers)) == (before, 1)
    driver[".toast"].get_by_role("button", name="Redo").click()
    expect(driver[".toast"]).to_contain_text(f"Redone: {description}")
    assert (get_settings(), len(lesson.answers)) == (after, 1)


def test_clicks_down_hit_list_are_all_stored(lesson, driver):
    driver.click_point(lesson, 0)
    driver.page.get_by_role("slider").press("End")
    expect(driver[".hits li"]).to_have_count(25)
    driver.wait_until_idle()
    expected = driver.get_hit_ids()[:24]
    for index in range(24):
        box = driver[".hits"].evaluate(
            """(list, index) => {
                const button = list.children[index].querySelector("[data-verdict=same]");
                button.scrollIntoView({block: "nearest"});
                return button.getBoundingClientRect().toJSON();
            }""",
            index,
        )
        # The button is held while the previous answer's view arrives.
        driver.mouse.click(box["x"] + 12, box["y"] + 12, delay=60)
    driver.wait_for_step_count(24)
    assert [answer.b for answer in lesson.answers] == expected == driver.get_hit_ids()[:24]


def test_name_and_immediate_answer_are_both_stored(lesson, driver):
    lesson.rename(lesson.groups[1].id, "Gulls")  # A second name changes the kind of question.
    expect(driver[".legend"]).to_contain_text("Gulls")
    question = driver.get_question_ids()
    driver[".groups .name"].first.click()
    driver.keyboard.type("Waders")
    driver.get_button("Same").click(delay=300)
    driver.wait_for_step_count(1)
    assert lesson.groups[0].name == "Waders"
    assert [(answer.a, answer.b) for answer in lesson.answers] == [question]


def test_rename_in_held_view_names_displayed_group(lesson, driver):
    driver.page.get_by_label("Auto-update").uncheck()
    displayed_labels, group, revision = lesson.labels, lesson.groups[1].id, lesson.revision
    for _ in range(2):
        driver.get_button("One group more").click()
    driver[f".groups [data-group='{group}'] .name"].click()
    driver.keyboard.type("Waders\n")
    driver.wait_for_revision(lesson, revision + 3)
    driver.get_button("Update").click()
    expect(driver[".groups > li"]).to_have_count(5)
    (named,) = [each.id for each in lesson.groups if each.name == "Waders"]
    assert (displayed_labels[lesson.labels == named] == group).mean() > 0.8


def test_export_of_held_view_has_displayed_groups(lesson, driver):
    driver.page.get_by_label("Auto-update").uncheck()
    displayed_labels, points = lesson.labels.tolist(), driver.capture_points()
    for row in (0, 1):
        driver.click_point(lesson, row)
    expect(driver[".question .distance"]).to_contain_text("distance")
    driver.press_answer_key("s")
    expect(driver[".effect-summary"]).to_contain_text("waiting")
    assert lesson.labels.tolist() != displayed_labels and driver.capture_points() == points
    assert [int(row["group"]) for row in driver.export_csv()] == displayed_labels

    driver.get_button("Update").click()
    expect(driver[".effect-summary"]).to_contain_text("changed group")
    assert [int(row["group"]) for row in driver.export_csv()] == lesson.labels.tolist()
    driver.page.reload()
    expect(driver.page.get_by_label("Auto-update")).not_to_be_checked()
