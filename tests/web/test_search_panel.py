"""The Search tab: keywords, neighbours and duplicates."""

import numpy as np
from playwright.sync_api import expect
from web import samples

import nearkin as nk


def test_keyword_matches_are_marked_in_context_and_can_be_deselected(start_server, open_page):
    texts = samples.list_ticket_texts()
    texts[:3] = ["my PIN is blocked", f"{'well ' * 60}I lost the pin", "topping up failed"]
    cities = ["Oslo"] * 87 + ["São Paulo", "Pinar del Río", "Oslo"]
    lesson = nk.Lesson({"ticket": texts, "city": cities}, 3, ignore=["city"])
    driver = open_page(start_server(lesson))
    driver.search_text("sao paulo")
    expect(driver[".hits mark"]).to_have_text(["São", "Paulo"])

    driver.search_text("pin")
    assert driver.get_hit_ids() == [0, 1, 88]
    expect(driver[".hits mark"]).to_have_text(["PIN", "pin", "Pin"])
    expect(driver[".hits mark"].nth(1)).to_be_in_viewport()
    expect(driver[".hits .excerpt"]).to_have_text("city Pinar del Río")
    driver.get_button("1 more inside words").click()
    expect(driver[".hits li"]).to_have_count(4)
    for row in (2, 88):
        driver.page.get_by_label(f"Select #{row}", exact=True).click()
    driver.get_button("Select these 2").click()
    driver.get_button("These belong together").click()
    driver.wait_for_step_count(1)
    assert [answer.rows for answer in lesson.answers] == [(1, 0)]


def test_keyword_hits_page_to_end_and_can_be_answered(lesson, driver):
    driver.search_text("BIRD")
    assert [row for page in driver.read_hit_pages() for row in page] == list(range(90))
    driver[".hits"].get_by_role("button", name="Different").first.click()
    driver.wait_for_step_count(1)
    assert lesson.answers[0].rows == (75, 76)


def test_exact_text_is_nearest_although_other_columns_are_used(start_server, open_page):
    lesson = nk.Lesson(samples.create_mixed_tickets(), 3)
    driver = open_page(start_server(lesson))
    driver.open_tab("Search")
    driver.get_button("Nearest").click()
    driver.search_text(lesson.table.get_strings("ticket")[41])
    assert driver.get_hit_ids()[0] == 41
    expect(driver[".search-summary"]).to_contain_text("by ticket alone")


def test_text_query_and_radius_follow_taught_distance(start_server, open_page):
    lesson = nk.Lesson(samples.list_ticket_texts(), 3)
    driver = open_page(start_server(lesson))
    expected = nk.Index(lesson.table, metric=lesson.distance()).nearest(["lost password"], k=90)
    driver.open_tab("Search")
    driver.get_button("Nearest").click()
    driver.search_text("lost password")
    assert driver.get_hit_ids() == expected.ids[0, :10].tolist()
    driver.page.get_by_role("slider").press("End")
    expect(driver[".search-summary"]).to_contain_text("90 items within")
    assert [row for page in driver.read_hit_pages() for row in page] == expected.ids[0].tolist()
    driver.page.get_by_role("slider").press("Home")
    expect(driver[".search-summary"]).to_contain_text("0 items within 0")


def test_duplicates_follow_radius_omit_answered_pairs_and_stay_put(start_server, open_page):
    rows = np.random.default_rng(0).normal(size=(120, 3))
    rows[[118, 119]] = rows[[4, 5]]
    lesson = nk.Lesson(rows, 3)
    driver = open_page(start_server(lesson))
    driver.open_tab("Search")
    driver.get_button("Duplicates").click()
    expect(driver[".search-summary"]).to_contain_text("2 pairs within 0")
    assert driver.get_hit_ids() == [4, 118, 5, 119]

    slider = driver.page.get_by_role("slider")
    layout = slider.input_value(), driver[".hits li"].last.bounding_box()
    driver[".hits li"].first.get_by_role("button", name="Same").click()
    driver.wait_for_step_count(1)
    assert driver.get_hit_ids() == [4, 118, 5, 119]
    assert (slider.input_value(), driver[".hits li"].last.bounding_box()) == layout

    driver.get_button("Search again").click()
    expect(driver[".search-summary"]).to_contain_text("1 answered pair left out")
    slider.press("End")
    expect(driver.get_button("Previous page")).to_be_enabled()
    assert 119 not in driver.get_hit_ids()  # The pairs at the radius are listed.
    driver.get_button("First page").click()
    expect(driver.get_button("First page")).to_be_disabled()
    ids = [row for page in driver.read_hit_pages() for row in page]
    nearest = nk.Index(lesson.table, metric=lesson.distance()).nearest(k=1).ids[:, 0]
    expected = {frozenset(pair) for pair in enumerate(nearest.tolist())} - {frozenset((4, 118))}
    assert sorted(map(sorted, zip(ids[::2], ids[1::2], strict=True))) == sorted(
        map(sorted, expected)
    )


def test_search_without_server_reports_error(lesson, start_server, open_page):
    server = start_server(lesson)
    driver = open_page(server)
    server.close()
    driver.search_text("bird")
    expect(driver[".search-summary"]).to_contain_text("No result: The server is gone")
    driver.close_after_disconnection()
