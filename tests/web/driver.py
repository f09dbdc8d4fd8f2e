"""Drive the page with real mouse and key events, and read only what it displays."""

import csv
import shutil
import time
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
VIEWPORT = {"width": 1280, "height": 720}
MAP_MARGIN_PX = 30  # MARGIN_PX in map/scene.js.
# Only a failing test waits this long. The first lesson may have to compile kernels.
TIMEOUT_MS = 90_000
IS_IDLE_SCRIPT = """() => Boolean(document.querySelector(".question .verdict"))
    && !document.querySelector("[aria-busy=true]")"""

expect.set_options(timeout=TIMEOUT_MS)


def launch_chromium(playwright):
    """Launch the Chromium on PATH, or else Playwright's own."""
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    return playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


def read_csv_download(download):
    with download.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class PageDriver:
    """One tab. `driver[selector]` is a Playwright locator."""

    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.keyboard, self.mouse = self.page.keyboard, self.page.mouse
        self.errors, self.hosts = [], set()
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda log: log.type == "error" and self.errors.append(log.text))
        self.page.on("request", lambda request: self.hosts.add(urlsplit(request.url).hostname))
        self.open_url(url)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open_url(self, url):
        self.page.goto(url)
        self.wait_until_idle()

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def open_tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def wait_until_idle(self):
        """Wait until a question is displayed, no panel is loading and no animation is running."""
        self.page.wait_for_function(IS_IDLE_SCRIPT)

    def wait_until_answerable(self):
        expect(self[".question .verdict"].first).to_be_enabled()

    def wait_for_revision(self, session, revision):
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while session.revision < revision:
            assert time.monotonic() < deadline, f"the revision is {session.revision}"
            self.page.evaluate("new Promise(requestAnimationFrame)")
        expect(self[".save-state"]).not_to_contain_text("Saving")
        self.wait_until_idle()

    def close_after_disconnection(self):
        """Close the tab, and discard the browser's own reports of refused connections."""
        self.page.close()
        self.errors[:] = [error for error in self.errors if "net::ERR_" not in error]

    def wait_for_step_count(self, count):
        expect(self[".save-state"]).to_contain_text(f"{count} answer")
        self.wait_until_idle()

    def press_answer_key(self, key):
        """Press `key` as soon as the card accepts an answer."""
        self.wait_until_answerable()
        self.keyboard.press(key)

    def press_key_at(self, key, timestamp):
        """Press a letter as if at Unix time `timestamp`, which the machine's load cannot delay."""
        session = self.page.context.new_cdp_session(self.page)
        event = {"key": key, "code": f"Key{key.upper()}", "timestamp": timestamp}
        session.send("Input.dispatchKeyEvent", event | {"type": "keyDown", "text": key})
        session.send("Input.dispatchKeyEvent", event | {"type": "keyUp"})

    def name_groups(self, *names):
        self[".groups .name"].first.click()
        for index, name in enumerate(names, 1):
            self.keyboard.type(name)
            self.keyboard.press("Tab" if index < len(names) else "Enter")
        expect(self[".legend"]).to_contain_text(names[-1])

    def get_item_ids(self, selector):
        elements = self[f"{selector}[data-item]"]
        return [int(id) for id in elements.evaluate_all("all => all.map(e => e.dataset.item)")]

    def get_question_ids(self):
        return tuple(dict.fromkeys(self.get_item_ids(".question .tag")))

    def get_hit_ids(self):
        return self.get_item_ids(".hits .item")

    def get_member_ids(self):
        return self.get_item_ids(".member")

    def get_group_sizes(self):
        """Return the size that the Groups tab displays for each name."""
        script = """rows => rows.map(row => [
            row.querySelector(".name").value || `Group ${row.dataset.group}`,
            Number(row.querySelector(".numeric").textContent.replaceAll(",", ""))])"""
        return dict(self[".groups > li:not([inert])"].evaluate_all(script))

    def open_group(self, group):
        self[f".groups [data-group='{group}'] .open-group"].click()
        expect(self[".group-browser .title"]).to_contain_text(f"Group {group} ")
        self.wait_until_idle()

    def confirm_members(self):
        expect(self[".group-browser .primary"]).to_be_enabled()
        self.keyboard.press("c")

    def search_text(self, text):
        self.open_tab("Search")
        self.page.get_by_role("searchbox").fill(text)
        self.wait_until_idle()

    def read_hit_pages(self):
        """Return the ids on this page of hits and on each later one."""
        pages = [self.get_hit_ids()]
        while self.get_button("Next page").is_enabled():
            label = self[".search-panel .pager .numeric"].inner_text()
            self.get_button("Next page").click()
            expect(self[".search-panel .pager .numeric"]).not_to_have_text(label)
            pages.append(self.get_hit_ids())
        return pages

    def download_file(self, button_name):
        with self.page.expect_download() as download:
            self.get_button(button_name).click()
        return download.value

    def export_csv(self):
        self.get_button("Export").click()
        return read_csv_download(self.download_file("CSV"))

    def upload_file(self, path):
        self.get_button("Export").click()
        with self.page.expect_file_chooser() as chooser:
            self.get_button("Choose a file…").click()
        chooser.value.set_files(path)

    def compute_screen_positions(self, lesson, axes=(0, 1)):
        """Return the expected window position of each row on the MDS map at zoom 1."""
        box = self[".viewport"].bounding_box()
        size = np.floor([box["width"], box["height"]])
        coordinates = lesson.map(axes) * [1, -1]
        low, high = coordinates.min(axis=0), coordinates.max(axis=0)
        units_per_pixel = ((high - low) / (size - 2 * MAP_MARGIN_PX)).max()
        return (coordinates - (low + high) / 2) / units_per_pixel + size / 2 + [box["x"], box["y"]]

    def click_point(self, lesson, row, axes=(0, 1)):
        self.mouse.click(*self.compute_screen_positions(lesson, axes)[row])

    def draw_lasso(self, left, top, right, bottom):
        self.keyboard.down("Shift")
        self.mouse.move(left, top)
        self.mouse.down()
        for corner in [(right, top), (right, bottom), (left, bottom)]:
            self.mouse.move(*corner)
        self.mouse.up()
        self.keyboard.up("Shift")

    def lasso_leftmost_points(self, lesson, count):
        """Draw a lasso round the `count` leftmost points, and return their rows."""
        xs, box = self.compute_screen_positions(lesson)[:, 0], self[".viewport"].bounding_box()
        right = np.sort(xs)[count - 1 : count + 1].mean()
        self.draw_lasso(box["x"] + 3, box["y"] + 3, right, box["y"] + box["height"] - 3)
        return set(np.flatnonzero(xs < right).tolist())

    def read_pixel(self, layer, x, y):
        """Return the RGBA of the "points" or "overlay" canvas at a window position."""
        return self[f"canvas.{layer}"].evaluate(
            """async (canvas, [x, y]) => {
                await new Promise(requestAnimationFrame);
                const box = canvas.getBoundingClientRect();
                const ratio = canvas.width / box.width;
                const copy = new OffscreenCanvas(1, 1).getContext("2d");
                copy.drawImage(
                    canvas, -Math.floor(ratio * (x - box.x)), -Math.floor(ratio * (y - box.y)));
                return [...copy.getImageData(0, 0, 1, 1).data];
            }""",
            [float(x), float(y)],
        )

    def record_canvas_text(self):
        self.page.evaluate(
            """() => {
                window.canvasText = new Set();
                const prototype = CanvasRenderingContext2D.prototype, {fillText} = prototype;
                prototype.fillText = function (text, ...rest) {
                    canvasText.add(text);
                    fillText.call(this, text, ...rest);
                };
            }"""
        )

    def get_canvas_text(self):
        """Return each text drawn on a canvas since `record_canvas_text`."""
        return set(self.page.evaluate("[...canvasText]"))

    def capture_points(self):
        """Return the point canvas as a data URL, after any pending frame."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return self["canvas.points"].evaluate("canvas => canvas.toDataURL()")
