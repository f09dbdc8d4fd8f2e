"""The group browser, and the "which group?" question."""

import time
from collections import Counter

import numpy as np
import pytest
from playwright.sync_api import expect
from web import samples

import nearkin as nk


def get_assignments(lesson):
    return {each.row: each.group for each in lesson.outcome.assignments}


@pytest.mark.parametrize(
    "create_sample", [samples.create_birds, samples.create_tickets, samples.create_images]
)
def test_pages_list_every_member_once_without_scrolling(create_sample, start_server, open_page):
    lesson = nk.Lesson(create_sample(150)[0], 3)
    group = lesson.groups[0].id
    driver = open_page(start_server(lesson))
    driver.open_group(group)
    pages = [driver.get_member_ids()]
    while driver.get_button("Next page").is_enabled():
        assert driver[".members"].evaluate("list => list.scrollHeight <= list.clientHeight")
        driver.keyboard.press("ArrowRight")
        driver.wait_until_idle()
        pages.append(driver.get_member_ids())
    assert len(pages) > 1
    assert [row for page in pages for row in page] == lesson.get_members(group).tolist()
    driver.get_button("Previous page").click()
    driver.wait_until_idle()
    assert driver.get_member_ids()[-1] == pages[-2][-1]

    driver.get_button("Least sure").click()
    driver.wait_until_idle()
    confidence = np.sort(lesson.confidence[lesson.labels == group])
    listed = lesson.confidence[driver.get_member_ids()]
    assert listed.tolist() == confidence[: len(listed)].tolist()


def test_long_member_is_displayed_in_full(start_server, open_page):
    texts = [f"{text} {'and so on ' * 40}the end" for text in samples.list_ticket_texts(30)]
    lesson = nk.Lesson(texts, 3)
    driver = open_page(start_server(lesson))
    driver.open_group(lesson.groups[0].id)
    paragraph = driver[".member p"].first
    expect(paragraph).to_have_text(texts[driver.get_member_ids()[0]])
    assert paragraph.evaluate("p => p.scrollHeight <= p.clientHeight && p.clientHeight > 60")


def test_move_and_confirm_assign_exactly_the_visible_page(lesson, driver):
    source, target = (group.id for group in lesson.groups[:2])
    lesson.rename(target, "Gulls")
    expect(driver[".legend"]).to_contain_text("Gulls")
    driver.open_group(source)
    page_ids = driver.get_member_ids()
    driver[".member"].nth(1).click()
    driver[".member"].nth(2).click(modifiers=["Shift"])
    driver.keyboard.press("m")
    driver.keyboard.type("gul\n")
    driver.wait_for_step_count(1)
    assert get_assignments(lesson) == dict.fromkeys(page_ids[1:3], target)
    assert driver.get_member_ids() == page_ids  # The page has not moved.
    expect(driver[".member[data-status=moved]"]).to_have_count(2)

    open_ids = [page_ids[0], *page_ids[3:]]
    expect(driver[".group-browser .primary"]).to_be_enabled()
    start_time = time.time()
    driver.keyboard.press("c")
    driver.wait_for_step_count(2)
    driver.press_key_at("c", start_time + 0.2)  # Before the next page could be read.
    driver.wait_until_idle()
    expected = dict.fromkeys(page_ids[1:3], target) | dict.fromkeys(open_ids, source)
    assert get_assignments(lesson) == expected
    assert not set(driver.get_member_ids()) & set(page_ids[1:3])

    driver.keyboard.press("z")
    driver.wait_for_step_count(1)
    driver.get_button("Most typical").click()
    driver.wait_until_idle()
    expect(driver[".member[data-status=confirmed]"]).to_have_count(0)


def test_name_merge_split_and_export_agree_with_screen(start_server, open_page):
    lesson = nk.Lesson(samples.create_tickets()[0], 4)
    driver = open_page(start_server(lesson))
    first, second, third, _ = (group.id for group in lesson.groups)
    driver.name_groups("One", "Two", "Three", "Four")
    merged_rows = np.flatnonzero(np.isin(lesson.labels, [first, second]))

    driver.open_group(second)
    driver.get_button("Merge…").click()
    driver.page.get_by_role("option", name="One").click()
    expect(driver[".toast"]).to_contain_text("Merged Two into One")
    assert len(lesson.groups) == 3 and len(set(lesson.labels[merged_rows])) == 1
    expect(driver[".group-browser .name"]).to_have_value("One")

    driver.open_group(third)
    driver.get_button("Split").click()
    expect(driver[".toast"]).to_contain_text("Split Three")
    driver.wait_until_idle()
    driver[".group-browser .name"].click()
    driver.keyboard.type("Five\n")
    expect(driver[".legend"]).to_contain_text("Five")
    driver.wait_until_idle()
    displayed = driver.get_group_sizes()
    assert sorted(displayed) == ["Five", "Four", "One", "Three"]
    assert Counter(row["group_name"] for row in driver.export_csv()) == displayed
    driver.keyboard.press("Escape")
    expect(driver[".group-browser"]).to_be_hidden()


def test_card_asks_which_group_once_groups_have_names(lesson, driver):
    expect(driver[".question h2"]).to_have_text("Do these two belong together?")
    driver.name_groups("Waders", "Gulls", "Terns")
    expect(driver[".question h2"]).to_have_text("Which group does this belong to?")
    expect(driver[".verdicts"]).to_contain_text("Terns")
    row, names = lesson.suggest_row(), {group.name: group.id for group in lesson.groups}
    labels = driver[".candidate .line"].all_inner_texts()
    assert driver.get_question_ids() == (row,) and names[labels[0]] == lesson.labels[row]
    driver.press_answer_key("2")
    driver.wait_for_step_count(1)
    assert get_assignments(lesson) == {row: names[labels[1]]}

    (row,) = driver.get_question_ids()
    driver.press_answer_key("o")
    driver.keyboard.type("Sandpipers\n")
    driver.wait_for_step_count(2)
    assert {g.id: g.name for g in lesson.groups}[lesson.labels[row]] == "Sandpipers"

    driver.press_answer_key("u")
    expect(driver[".question h2"]).to_have_text("Do these two belong together?")
    driver.get_button("Group").click()
    expect(driver[".question h2"]).to_have_text("Which group does this belong to?")
    driver.open_tab("History")
    expect(driver[".step"].first).to_contain_text("In Sandpipers")
    driver[".step"].first.get_by_role("button", name="Withdraw").click()
    driver.wait_for_step_count(1)
    assert row not in get_assignments(lesson)
