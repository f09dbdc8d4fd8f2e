"""Take screenshots of the page on real data, with simulated answers.

With --publish, the scenes in DOCS_IMAGES are written to docs/images. Otherwise every scene is
written to --output, in both themes and at two window widths.
"""

import io
import tempfile
from collections import Counter
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import nearkin as nk
from benchmarks.common.timing import DOCS_DIRECTORY, create_parser
from benchmarks.page.journey import load_titles
from benchmarks.page.latency import get_verdict
from nearkin import web
from nearkin.files.reading import read
from tests.web.driver import PageDriver, launch_chromium

PIXEL_RATIO = 1.5
VIEWPORTS = {"wide": {"width": 1280, "height": 760}, "narrow": {"width": 800, "height": 760}}
# The file and theme of each view that the manual shows.
DOCS_IMAGES = {
    "texts-map": ("page.webp", "light"),
    "table-columns": ("page-table.webp", "light"),
    "texts-search": ("page-search.webp", "dark"),
    "matching": ("page-matching.webp", "light"),
}


def name_groups(lesson, true_labels):
    """Name each group after its most frequent true label, unless a purer group has that name."""
    counts = {g.id: Counter(true_labels[lesson.labels == g.id].tolist()) for g in lesson.groups}
    names = {}
    for group in sorted(counts, key=lambda group: -counts[group].most_common(1)[0][1]):
        names.setdefault(counts[group].most_common(1)[0][0], group)
    for name, group in names.items():
        lesson.rename(group, name)


def answer_pairs(lesson, true_labels, count):
    for _ in range(count):
        a, b = lesson.question()
        lesson.answer(a, b, get_verdict(true_labels, a, b))


def answer_displayed_pair(driver, lesson, true_labels):
    """Answer once on the page, so that it displays the effect of an answer."""
    driver.get_button("Pair").click()
    revision = lesson.revision
    driver.press_answer_key(get_verdict(true_labels, *driver.get_question_ids())[0])
    driver.wait_for_revision(lesson, revision + 1)


def show_texts(data_directory, create_lesson, open_page):
    titles, labels = load_titles(data_directory)
    true_labels = np.array(labels)
    lesson = create_lesson("stackoverflow", {"title": titles}, 20, model="auto")
    answer_pairs(lesson, true_labels, 30)
    name_groups(lesson, true_labels)
    driver = open_page(lesson)
    expect(driver[".viewport"]).to_have_attribute("data-projection", "neighbors")
    answer_displayed_pair(driver, lesson, true_labels)
    driver.get_button("Group").click()
    yield "texts-map", driver
    driver.get_button("Pair").click()
    driver.search_text("string")
    yield "texts-search", driver
    driver.open_tab("Groups")
    driver.open_group(lesson.groups[0].id)
    driver[".member"].nth(2).click()
    yield "texts-group", driver


def show_table(data_directory, create_lesson, open_page):
    table = read(data_directory / "tables" / "penguins_raw.csv").table
    true_labels = np.array([species.split()[0] for species in table.get_strings("Species")])
    lesson = create_lesson("penguins", table, 3, ignore=["Species", "Comments"])
    answer_pairs(lesson, true_labels, 10)
    name_groups(lesson, true_labels)
    driver = open_page(lesson)
    answer_displayed_pair(driver, lesson, true_labels)
    driver.open_tab("Columns")
    yield "table-columns", driver
    driver.open_tab("Groups")
    driver.open_group(lesson.groups[0].id)
    driver.open_tab("History")
    driver.get_button("Group").click()
    yield "table-group", driver


def show_photos(data_directory, create_lesson, open_page):
    table = read(data_directory / "photos").table
    true_labels = np.array([Path(name).parent.name for name in table.get_strings("file")])
    lesson = create_lesson("photos", table, len(set(true_labels)), model="auto")
    answer_pairs(lesson, true_labels, 8)
    name_groups(lesson, true_labels)
    driver = open_page(lesson)
    driver.get_button("Neighbour map").click()
    expect(driver[".viewport"]).to_have_attribute("data-projection", "neighbors")
    answer_displayed_pair(driver, lesson, true_labels)
    yield "photos-map", driver
    driver.get_button("Group").click()
    driver.open_group(lesson.groups[1].id)
    driver[".member"].nth(7).click()
    yield "photos-group", driver


def show_matching(data_directory, _, open_page):
    directory = data_directory / "matching" / "fodors_zagats"
    records = read(directory / "records.csv.gz").table
    sources = np.array(records.get_strings("source"))
    records = records.select_columns(name for name in records.names if name != "source")
    rows = [np.flatnonzero(sources == source) for source in dict.fromkeys(sources)]
    matches = np.loadtxt(directory / "matches.csv.gz", int, delimiter=",", skiprows=1)
    true_pairs = set(map(frozenset, matches.tolist()))
    matcher = nk.Matcher(*map(records.take_rows, rows))
    for _ in range(12):
        a, b = matcher.question()
        is_match = frozenset((rows[0][a], rows[1][b])) in true_pairs
        matcher.answer(a, b, "same" if is_match else "different")
    yield "matching", open_page(matcher, title="restaurants")


SCENES = {
    "texts": show_texts,
    "table": show_table,
    "photos": show_photos,
    "matching": show_matching,
}


def save_screenshot(driver, theme, viewport, path):
    if driver[".app"].get_attribute("data-theme") != theme:
        driver.get_button("Switch between light and dark").click()
    driver.page.set_viewport_size(viewport)
    driver[".app"].focus()
    driver.mouse.move(0, 0)
    driver["main"].evaluate("main => main.scrollTo(0, 0)")
    expect(driver["main"]).not_to_contain_text("Updating…")
    driver.page.wait_for_timeout(600)  # For the layout and the buttons' transitions.
    driver.wait_until_idle()
    Image.open(io.BytesIO(driver.page.screenshot())).convert("RGB").save(path, quality=88)


def main():
    parser = create_parser(__doc__, SCENES)
    parser.add_argument("--output", type=Path, default=Path(), help="the output directory")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        browser = stack.enter_context(launch_chromium(stack.enter_context(sync_playwright())))
        lesson_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def create_lesson(name, rows, group_count, **options):
            path = lesson_directory / f"{name}.lesson"
            return stack.enter_context(nk.Lesson.create(path, rows, group_count, **options))

        def open_page(session, **options):
            server = web.serve(session, port=0, browser=False, block=False, **options)
            context = browser.new_context(
                viewport=VIEWPORTS["wide"], reduced_motion="reduce", device_scale_factor=PIXEL_RATIO
            )
            return PageDriver(context, stack.enter_context(server).url)

        for scene in arguments.only:
            for name, driver in SCENES[scene](arguments.data, create_lesson, open_page):
                if not arguments.publish:
                    for theme, width in product(("dark", "light"), ("narrow", "wide")):
                        path = arguments.output / f"{name}-{theme}-{width}.png"
                        save_screenshot(driver, theme, VIEWPORTS[width], path)
                elif name in DOCS_IMAGES:
                    file_name, theme = DOCS_IMAGES[name]
                    path = DOCS_DIRECTORY / "images" / file_name
                    save_screenshot(driver, theme, VIEWPORTS["wide"], path)
            assert not driver.errors, driver.errors
            driver.page.close()


if __name__ == "__main__":
    main()
