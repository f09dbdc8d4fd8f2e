"""The header, the question card and the tabs."""

import itertools
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from web import samples

import nearkin as nk


def test_user_text_is_not_parsed_as_html(start_server, open_page):
    markup = '<b id="injected">&amp;</b>'
    lesson = nk.Lesson(
        {markup: [f"{markup} (a+ {text}" for text in samples.list_ticket_texts()]}, 3
    )
    lesson.answer(0, 3, "same")
    lesson.rename(lesson.groups[0].id, markup)
    driver = open_page(start_server(lesson, title=markup))
    for selector in ("h1", ".question-body", ".legend", ".groups"):
        expect(driver[selector]).to_contain_text(markup)
    for name in ("Columns", "History"):
        driver.open_tab(name)
        expect(driver[".panel:visible"]).to_contain_text(markup)
    driver.keyboard.press("/")
    driver.keyboard.type("(a+")
    expect(driver[".hits mark"].first).to_have_text("(a+")
    assert driver["#injected"].count() == 0


def test_card_reports_when_no_question_is_left(start_server, open_page):
    lesson = nk.Lesson(np.array([[0.0], [1.0], [9.0]]))
    driver = open_page(start_server(lesson))
    while lesson.question():
        count = len(lesson.answers)
        driver.press_answer_key("d")
        driver.wait_for_step_count(count + 1)
    expect(driver[".question h2"]).to_have_text("All done")
    expect(driver.get_button("Same")).to_be_disabled()


def test_both_themes_fit_window_and_controls_have_names(driver):
    is_light = set()
    for _ in range(2):
        driver.get_button("Switch between light and dark").click()
        box = driver[".viewport"].bounding_box()
        is_light.add(sum(driver.read_pixel("points", box["x"] + 1, box["y"] + 1)[:3]) > 384)
    assert is_light == {True, False}
    driver.press_answer_key("u")
    driver.wait_for_step_count(1)
    for name in ("Groups", "Search", "Columns", "History"):
        driver.open_tab(name)
        size = driver.page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
        assert size == [1280, 720]
        for role in ("button", "switch", "textbox", "searchbox", "spinbutton", "combobox", "img"):
            named = driver.page.get_by_role(role, name=re.compile(r"\w"))
            assert named.count() == driver.page.get_by_role(role).count(), (name, role)


def test_columns_show_their_share_of_the_distance(start_server, open_page):
    lesson = nk.Lesson(samples.create_mixed_tickets(), 4)
    driver = open_page(start_server(lesson))
    driver.open_tab("Columns")
    columns, distance = samples.create_mixed_tickets(), lesson.distance()
    effects = dict.fromkeys(columns, 0.0)
    for name, cells in columns.items():
        for shift in range(1, 90, 4):
            permuted = columns | {name: np.roll(cells, shift).tolist()}
            effects[name] += ((distance.embed(permuted) - distance.embed(columns)) ** 2).sum()
    for name, effect in effects.items():
        text = driver[".columns li"].filter(has_text=name).locator(".numeric").inner_text()
        assert int(text.strip("<%")) == pytest.approx(100 * effect / sum(effects.values()), abs=4)


def test_dropping_columns_keeps_rows_in_place_and_updates_count(start_server, open_page):
    rng = np.random.default_rng(0)
    names = [f"How satisfied were you with the following service: part {n}" for n in range(4)]
    lesson = nk.Lesson({name: rng.normal(size=60) for name in names}, 2)
    driver = open_page(start_server(lesson))
    driver.open_tab("Columns")
    switches = driver[".columns [role=switch]"]
    expect(switches).to_have_count(4)
    driver.wait_until_idle()
    layout = [(each.get_attribute("aria-label"), each.bounding_box()) for each in switches.all()]
    for dropped_count in (1, 2, 3):
        switches.nth(dropped_count - 1).click()
        expect(driver[".counts"]).to_contain_text(f"{4 - dropped_count} of 4 columns in use")
        driver.wait_until_idle()
        assert [(e.get_attribute("aria-label"), e.bounding_box()) for e in switches.all()] == layout
    assert {f"Use {name}" for name in lesson.dropped} == {label for label, _ in layout[:3]}

    switches.last.click()
    expect(driver[".toast"]).to_contain_text("at least one column")
    expect(switches.last).to_be_checked()
    # The end of each name, where they differ, is visible.
    is_end_visible = """name => {
        const range = new Range(), text = name.lastChild.firstChild;
        range.setStart(text, text.length - 1), range.setEnd(text, text.length);
        return range.getBoundingClientRect().right <= name.getBoundingClientRect().right + 1;
    }"""
    assert all(name.evaluate(is_end_visible) for name in driver[".elided:visible"].all())


def test_rows_that_left_the_file_are_marked_and_left_out(lesson, start_server, open_page):
    table, removed = lesson.table, list(lesson.groups[0].typical[:2])
    removed_ids = table.get_strings("id", removed)
    lesson.answer(*removed, "same")
    lesson.update_rows(table.take_rows(np.setdiff1d(np.arange(90), removed)))
    driver = open_page(start_server(lesson))
    expect(driver[".counts"]).to_contain_text("88 items")
    expect(driver[".counts"]).to_contain_text("2 answered rows left the file")
    assert sum(driver.get_group_sizes().values()) == 88
    assert max(*driver.get_item_ids(".groups .item"), *driver.get_question_ids()) < 88
    driver.search_text(removed_ids[0])
    expect(driver[".search-summary"]).to_contain_text("0 items found")
    driver.open_tab("History")
    expect(driver[".step .retired"]).to_have_text(["no longer in the file"] * 2)


def test_history_has_ids_search_and_paging(lesson, driver):
    for row in range(30):
        lesson.answer(row, row + 30, "same")
    driver.open_tab("History")
    expect(driver[".step .id"].first).to_have_text("#29 and #59")
    driver.get_button("Next page").click()
    expect(driver[".step .id"].last).to_have_text("#0 and #30")
    for text in ("#42", "bird-012"):
        driver.page.get_by_label("Find an answer").fill(text)
        driver.wait_until_idle()
        expect(driver[".step .id"]).to_have_text(["#12 and #42"])


def test_history_marks_overruled_answer_and_keeps_changed_one_in_place(lesson, driver):
    lesson.together(range(30, 60, 3))
    for answer in [(0, 1, "same"), (1, 2, "same"), (0, 2, "different")]:
        lesson.answer(*answer)
    driver.open_tab("History")
    expect(driver[".conflict .step"]).to_have_count(3)
    (overruled,) = [each for each in lesson.answers if each.id in lesson.outcome.overruled]
    label = f"#{overruled.a} and #{overruled.b}"
    expect(driver[".step:has(.overruled) .id"]).to_have_text([label] * 2)

    rows = driver[".steps > .step"]
    order, box = rows.locator(".id").all_inner_texts(), rows.nth(2).bounding_box()
    rows.nth(2).get_by_role("button", name="Different").click()
    expect(driver[".badge"]).to_have_count(0)
    assert rows.locator(".id").all_inner_texts() == order and rows.nth(2).bounding_box() == box
    driver.mouse.move(0, 0)
    expect(driver[".conflict"]).to_have_count(0)
    assert rows.locator(".id").all_inner_texts() == order
    rows.last.get_by_role("button", name="Withdraw").click()
    driver.wait_for_step_count(3)
    assert len(lesson.answers) == 3


def test_header_does_not_overprint_at_800_pixels(lesson, start_server, open_page):
    lesson.answer(0, 1, "same")
    server = start_server(lesson, title="A rather long name for the birds of this survey")
    driver = open_page(server, viewport={"width": 800, "height": 700})
    driver.page.get_by_label("Auto-update").uncheck()
    elements = driver["header > :visible:not(.summary), .summary > *"].all()
    boxes = [element.bounding_box() for element in elements]
    for first, second in itertools.combinations(boxes, 2):
        assert any(
            min(first[start] + first[size], second[start] + second[size])
            <= max(first[start], second[start]) + 0.5
            for start, size in (("x", "width"), ("y", "height"))
        )
    assert driver.page.evaluate("document.body.scrollWidth") == 800
