"""The map: picking, panning, the lasso, colours and projections."""

import threading

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import nearkin as nk
from nearkin.web import map_worker
from nearkin.web.protocol import decode_reply


def test_click_toggles_marker_on_point(lesson, driver):
    row = next(int(row) for row in np.argsort(lesson.map()[:, 0]) if row not in lesson.question())
    x, y = driver.compute_screen_positions(lesson)[row]
    driver.click_point(lesson, row)
    expect(driver[".question h2"]).to_have_text("Now pick a second item")
    assert driver.read_pixel("overlay", x, y + 8.5) == [0, 0, 0, 255]
    driver.click_point(lesson, row)
    expect(driver[".question .caption"]).to_contain_text("Question 1")
    assert driver.read_pixel("overlay", x, y + 8.5) != [0, 0, 0, 255]


def test_lasso_links_enclosed_rows_except_deselected_one(lesson, driver):
    expected_rows = driver.lasso_leftmost_points(lesson, 30)
    expect(driver[".question h2"]).to_have_text("Do these 30 belong together?")
    excluded = driver.get_item_ids(".question .item")[3]
    driver[".question .item"].nth(3).click()
    expect(driver[".question h2"]).to_have_text("Do these 29 belong together?")
    expected_rows.remove(excluded)
    driver.get_button("These belong together").click()
    driver.wait_for_step_count(1)
    assert {row for answer in lesson.answers for row in (answer.a, answer.b)} == expected_rows
    driver.keyboard.press("z")
    expect(driver[".question .caption"]).to_contain_text("Question 1")
    assert lesson.answers == []


def test_points_animate_to_other_axes(lesson, driver):
    driver.page.emulate_media(reduced_motion="no-preference")
    driver.page.clock.install(time=0)
    driver.page.clock.pause_at(60)
    share = round(100 * lesson.projection.shares[1:3].sum())
    driver.get_button(f"Axes 2 and 3: {share}% of the variance").focus()
    driver.keyboard.press("Enter")
    frames = set()
    for _ in range(4):
        driver.page.clock.run_for(150)
        frames.add(driver["canvas.points"].evaluate("canvas => canvas.toDataURL()"))
    assert len(frames) == 4
    driver.page.clock.resume()
    driver.wait_until_idle()
    driver.click_point(lesson, 17, axes=(1, 2))
    expect(driver[".query-item"]).to_contain_text("Neighbours of #17")


def test_hover_follows_pan_and_zoom(lesson, driver):
    positions = driver.compute_screen_positions(lesson)
    x, y = positions[20].round()
    driver.mouse.move(x, y)
    driver.mouse.wheel(0, -300)
    driver.mouse.down()
    driver.mouse.move(x + 15, y - 20)
    driver.mouse.up()
    driver.mouse.move(x + 15, y - 21)
    expect(driver[".tooltip"]).to_contain_text("bird-020")
    zoomed_points = driver.capture_points()
    driver.get_button("Fit the map to the window").click()
    assert driver.capture_points() != zoomed_points
    driver.mouse.move(*positions[21])
    expect(driver[".tooltip"]).to_contain_text("bird-021")


def test_pair_can_be_picked_and_answered_by_keyboard(lesson, driver):
    while not driver[".viewport:focus-visible"].count():
        driver.keyboard.press("Tab")
    driver.keyboard.press("Enter")
    expect(driver[".question h2"]).to_have_text("Now pick a second item")
    for key in ["+"] + ["ArrowRight"] * 10 + ["Enter"]:
        driver.keyboard.press(key)
    expect(driver[".question .distance"]).to_contain_text("distance")
    pair = driver.get_question_ids()
    driver.press_answer_key("d")
    driver.wait_for_step_count(1)
    assert (lesson.answers[0].a, lesson.answers[0].b) == pair


def test_update_does_not_mirror_map(lesson, driver):
    def negate_coordinates(route):
        response = route.fetch()
        body = bytearray(response.body())
        if route.request.post_data_json["type"] == "get_view":
            coordinates = decode_reply(body)["coordinates"]
            coordinates *= -1
            negated_sizes.append(coordinates.size)
        route.fulfill(response=response, body=bytes(body))

    negated_sizes, position = [], driver.compute_screen_positions(lesson)[17]
    driver.page.route("**/message", negate_coordinates)
    driver.press_answer_key("u")
    driver.wait_for_step_count(1)
    driver.page.unroute_all(behavior="wait")
    assert negated_sizes
    driver.mouse.click(*position)
    expect(driver[".query-item"]).to_contain_text("Neighbours of #17")


def test_saved_image_has_title_and_scale_of_legend(lesson, driver):
    driver.page.get_by_label("Colour by").select_option(label="weight")
    expect(driver[".legend"]).to_contain_text("missing")
    red, green, blue, _ = driver.read_pixel("points", *driver.compute_screen_positions(lesson)[7])
    assert 140 < red < 200 and abs(red - green) < 20 and abs(red - blue) < 20
    driver.record_canvas_text()
    box = driver[".viewport"].bounding_box()
    with Image.open(driver.download_file("Save the map as a picture").path()) as image:
        assert image.width == 2 * int(box["width"])
        legend_row = np.array(image.convert("RGB"))[2 * int(box["height"]) + 20].astype(int)
    is_saturated = np.ptp(legend_row, axis=1) > 60
    assert len(np.unique(legend_row[is_saturated], axis=0)) > 100  # A gradient, not two swatches.
    ends = driver[".legend .gradient"].inner_text().split()
    assert {"weight", *ends, "missing"} <= driver.get_canvas_text()


def test_legend_lists_77_groups_in_distinct_colors_and_map_labels_them(start_server, open_page):
    rng = np.random.default_rng(0)
    centers = np.array([divmod(group, 11) for group in range(77)], float)
    rows = np.repeat(centers, 4, axis=0) + rng.normal(0, 0.03, (308, 2))
    names = [f"t{row // 4}" for row in range(308)]
    driver = open_page(start_server(nk.Lesson(rows, 77, labels=names)))
    driver.record_canvas_text()
    driver.get_button("Switch between light and dark").click()  # Draws the labels again.
    driver.capture_points()
    assert len(driver.get_canvas_text() & set(names)) > 60

    driver.get_button("All 77").click()
    swatches = driver[".full-legend .swatch"]
    expect(swatches).to_have_count(77)
    assert len(set(swatches.evaluate_all("all => all.map(e => e.style.background)"))) == 77
    driver.page.get_by_label("Find in the legend").fill("t76")
    driver[".full-legend button"].click()
    expect(driver[".highlight-caption"]).to_have_text("t76: 4 items")


def test_single_hit_stands_out_in_dense_cloud_at_high_pixel_density(start_server, open_page):
    lesson = nk.Lesson(np.random.default_rng(0).normal(size=(4000, 2)) ** 3, 1)
    driver = open_page(start_server(lesson), device_scale_factor=2)
    assert driver["canvas.points"].evaluate("canvas => canvas.width / canvas.clientWidth") == 2
    positions = driver.compute_screen_positions(lesson)
    row = int(np.linalg.norm(positions - np.median(positions, axis=0), axis=1).argmin())
    x, y = positions[row]
    assert sum(driver.read_pixel("points", x + 8, y)[:3]) < 450
    driver.search_text(f"#{row}")
    assert sum(driver.read_pixel("points", x, y)[:3]) < 450
    assert sum(driver.read_pixel("points", x + 8, y)[:3]) > 650


def test_neighbor_map_is_default_for_many_groups_and_never_delays_question(
    start_server, open_page, monkeypatch
):
    may_finish, compute_map = threading.Event(), map_worker.compute_neighbor_map

    def compute_map_when_allowed(*arguments, **options):
        may_finish.wait()
        return compute_map(*arguments, **options)

    monkeypatch.setattr(map_worker, "compute_neighbor_map", compute_map_when_allowed)
    rng = np.random.default_rng(0)
    rows = np.repeat(np.eye(12), 20, axis=0) + rng.normal(0, 0.05, (240, 12))
    driver = open_page(start_server(nk.Lesson(rows, 12)))
    expect(driver[".projection-note"]).to_contain_text("Computing the neighbour map")
    driver.press_answer_key("u")
    driver.wait_for_step_count(1)
    may_finish.set()
    expect(driver[".viewport"]).to_have_attribute("data-projection", "neighbors")
    driver[".thumbnails button"].nth(1).click()
    expect(driver[".viewport"]).to_have_attribute("data-projection", "0,1")
