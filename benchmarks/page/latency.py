"""Time the page in Chromium without a GPU: questions, groups, maps and frame rate."""

import gzip
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.timing import (
    create_parser,
    describe_hardware,
    format_markdown_table,
    publish_block,
)
from nearkin import web
from nearkin.teach.clustering.neighbor_map import compute_neighbor_map
from tests.web.driver import VIEWPORT, PageDriver, launch_chromium

KEY_PRESS_COUNT = 15
# A fast user's pace. The map may still be updating at the next key press.
KEY_INTERVAL_MS = 700
EARLIER_ANSWER_COUNT = 1000

# Records the time from a key event's timestamp to the end of the frame with the next question.
LATENCY_RECORDER = """() => {
    window.latencies = [];
    const getCaption = () => document.querySelector(".question .caption span").textContent;
    addEventListener("keydown", (event) => {
        const caption = getCaption();
        const checkCaption = () => {
            if (getCaption() === caption) return requestAnimationFrame(checkCaption);
            setTimeout(() => latencies.push(performance.now() - event.timeStamp));
        };
        checkCaption();
    }, true);
}"""

# Dispatches one gesture event per frame for three seconds. For "pan", the mouse button is down.
FRAME_RATE_METER = """async (gesture) => {
    const viewport = document.querySelector(".viewport");
    const { x, y, width, height } = viewport.getBoundingClientRect();
    const startTime = await new Promise(requestAnimationFrame);
    let [now, frameCount] = [startTime, 0];
    for (; now - startTime < 3000; frameCount++) {
        const clientX = x + width / 2 + 60 * Math.sin(frameCount / 15);
        const position = { clientX, clientY: y + height / 2 };
        const deltaY = frameCount % 120 < 60 ? -20 : 20;
        viewport.dispatchEvent(gesture === "pan"
            ? new PointerEvent("pointermove", position)
            : new WheelEvent("wheel", { ...position, deltaY, cancelable: true }));
        now = await new Promise(requestAnimationFrame);
    }
    return (1000 * frameCount) / (now - startTime);
}"""


# Resolves to the time from the next click's timestamp to the end of the frame that shows members.
OPEN_GROUP_RECORDER = """() => {
    window.openLatency = new Promise((resolve) => addEventListener("click", (event) => {
        const checkMembers = () => {
            if (!document.querySelector(".group-browser:not([hidden])[aria-busy=false]")) {
                return requestAnimationFrame(checkMembers);
            }
            setTimeout(() => resolve(performance.now() - event.timeStamp));
        };
        requestAnimationFrame(checkMembers);
    }, {once: true, capture: true}));
}"""


def load_labeled_mnist(data_directory):
    return datasets.load_mnist(data_directory), np.load(data_directory / "mnist_test.npz")["y"]


def load_labeled_fashion_mnist():
    """Return Fashion-MNIST's training images, then the first 40,000 of them mirrored."""
    images = datasets.load_fashion_mnist()
    raw = gzip.decompress((datasets.FASHION_DIRECTORY / "train-labels-idx1-ubyte.gz").read_bytes())
    labels = np.frombuffer(raw, np.uint8, offset=8)
    mirrored = images[:40_000].reshape(-1, 28, 28)[:, :, ::-1].reshape(-1, 784)
    return np.concatenate([images, mirrored]), np.concatenate([labels, labels[:40_000]])


@contextmanager
def open_page(browser, url):
    with browser.new_context(viewport=VIEWPORT) as context:
        driver = PageDriver(context, url)
        yield driver
        assert not driver.errors, driver.errors


def get_verdict(true_labels, a, b):
    return "same" if true_labels[a] == true_labels[b] else "different"


def measure_key_latency(driver, choose_key):
    """Return the median and 95th percentile from a key press to the next question, as text."""
    driver.page.evaluate("latencies.length = 0")
    for count in range(KEY_PRESS_COUNT):
        driver.page.wait_for_timeout(KEY_INTERVAL_MS)
        driver.press_answer_key(choose_key())
        while driver.page.evaluate("latencies.length") == count:
            driver.page.wait_for_timeout(100)
    return format_latencies(driver)


def format_latencies(driver):
    median, high = np.percentile(driver.page.evaluate("latencies"), [50, 95])
    return f"{median:.0f} ms (95th percentile {high:.0f})"


def measure_frame_rates(driver):
    box = driver[".viewport"].bounding_box()
    driver.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    driver.mouse.down()
    for gesture in ("pan", "zoom"):
        points = driver.capture_points()
        yield gesture, driver.page.evaluate(FRAME_RATE_METER, gesture)
        assert driver.capture_points() != points
        driver.mouse.up()


def measure_teaching(browser, directory, rows, true_labels):
    size = f"{len(rows):,} items"
    with (
        nk.Lesson.create(Path(directory) / f"{len(rows)}.lesson", rows, 10) as lesson,
        web.serve(lesson, port=0, browser=False, block=False) as server,
        open_page(browser, server.url) as driver,
    ):
        driver.page.evaluate(LATENCY_RECORDER)
        for earlier_count in (0, EARLIER_ANSWER_COUNT):
            rng = np.random.default_rng(0)
            for _ in range(earlier_count - len(lesson.answers)):
                a, b = rng.choice(len(rows), 2, replace=False)
                lesson.answer(a, b, get_verdict(true_labels, a, b))
            expect(driver[".question .caption"]).to_contain_text(f"Question {earlier_count + 1:,}")
            driver.wait_until_idle()
            latency = measure_key_latency(
                driver, lambda: get_verdict(true_labels, *driver.get_question_ids())[0]
            )
            yield f"key to next question, {size}, after {earlier_count:,} answers", latency
        for group in lesson.groups:
            lesson.rename(group.id, f"class {group.id}")
        expect(driver[".question h2"]).to_contain_text("Which group")
        driver.wait_until_idle()
        keys = itertools.cycle("1213")
        latency = measure_key_latency(driver, lambda: next(keys))
        yield f'key to next "which group?" question, {size}', latency
        if len(rows) >= 100_000:
            driver.wait_until_idle()
            for gesture, rate in measure_frame_rates(driver):
                yield f"{gesture}, {size}", f"{rate:.0f} frames a second"


def measure_large_group(browser, rows):
    """Time opening the larger of two groups."""
    lesson = nk.Lesson(rows, 2)
    with (
        web.serve(lesson, port=0, browser=False, block=False) as server,
        open_page(browser, server.url) as driver,
    ):
        group = max(lesson.groups, key=lambda group: group.size)
        latencies = []
        for _ in range(3):
            driver.page.evaluate(OPEN_GROUP_RECORDER)
            driver[f"[data-group='{group.id}'] .open-group"].click()
            latencies.append(driver.page.evaluate("openLatency"))
            driver.keyboard.press("Escape")
        yield f"open a group of {group.size:,} members", f"{max(latencies):.0f} ms (slowest of 3)"


def measure_neighbor_map(browser, data_directory):
    """Time the neighbour map of 3,000 tickets, and questions while it is computed."""
    path = data_directory / "banking77.csv"
    columns = np.array([datasets.load_column(path, name) for name in ("text", "label")])
    texts, labels = columns[:, np.random.default_rng(0).permutation(columns.shape[1])[:3000]]
    lesson = nk.Lesson(texts.tolist(), 77, model="auto")
    vectors, axes = lesson.outcome.embedded, lesson.map()
    true_neighbors = nk.Index(vectors).nearest(k=10).ids
    points_by_name = {"map": compute_neighbor_map(vectors, axes).coordinates, "MDS": axes}
    with (
        web.serve(lesson, port=0, browser=False, block=False) as server,
        open_page(browser, server.url) as driver,
    ):
        start_time = time.perf_counter()
        driver.page.evaluate(LATENCY_RECORDER)
        while driver[".viewport"].get_attribute("data-projection") != "neighbors":
            driver.press_answer_key(get_verdict(labels, *driver.get_question_ids())[0])
            driver.page.wait_for_timeout(KEY_INTERVAL_MS)
        duration = time.perf_counter() - start_time
        during_map = format_latencies(driver)
        driver[".thumbnails button"].nth(1).click()  # On MDS axes, no neighbour map is computed.
        driver.page.wait_for_timeout(4000)
        without_map = measure_key_latency(
            driver, lambda: get_verdict(labels, *driver.get_question_ids())[0]
        )
    yield "neighbour map of 3,000 tickets in 77 groups, while answering", f"{duration:.1f} s"
    yield "key to next question, while that map is computed", during_map
    yield "key to next question, without that map", without_map

    for name, points in points_by_name.items():
        nearest_points = nk.Index(points).nearest(k=10).ids
        count = (true_neighbors[:, :, None] == nearest_points[:, None]).sum() / len(points)
        yield f"true neighbours among a ticket's 10 nearest dots, {name}", f"{count:.1f} of 10"


def measure_demo_start(browser, directory):
    """Time `nearkin demo` from its start to the first drawn map, with the browser already open."""
    command = [sys.executable, "-m", "nearkin", "demo", "--no-browser"]
    # Python caches its bytecode, as after an ordinary installation.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": directory}
    durations = []
    for _ in range(4):
        start_time = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
            try:
                url = next(m[0] for line in demo.stdout if (m := re.search(r"http://\S+", line)))
                with open_page(browser, url):
                    durations.append(time.perf_counter() - start_time)
            finally:
                demo.terminate()
    # The first run may have compiled kernels.
    yield "`nearkin demo` to the first map", f"{np.median(durations[1:]):.1f} s"


def main():
    cases = {
        "small": lambda: measure_teaching(browser, directory, *load_labeled_mnist(arguments.data)),
        "large": lambda: measure_teaching(browser, directory, *load_labeled_fashion_mnist()),
        "group": lambda: measure_large_group(browser, load_labeled_fashion_mnist()[0]),
        "map": lambda: measure_neighbor_map(browser, arguments.data),
        "demo": lambda: measure_demo_start(browser, directory),
    }
    arguments = create_parser(__doc__, cases).parse_args()
    results = []
    with (
        sync_playwright() as playwright,
        launch_chromium(playwright) as browser,
        tempfile.TemporaryDirectory() as directory,
    ):
        for case in arguments.only:
            for row in cases[case]():
                print(*row, sep=" | ", flush=True)
                results.append(row)
        environment = f"Chromium {browser.version}, {describe_hardware()}."
    if arguments.publish:
        table = format_markdown_table(["what", "measured"], results)
        publish_block("page.md", "page", f"{table}\n\n{environment}")


if __name__ == "__main__":
    main()
