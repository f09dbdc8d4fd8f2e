"""The widget, in a real JupyterLab."""

import json
import os
import queue
import re
import secrets
import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect

import nearkin as nk
from nearkin import web

CELLS = [
    "import numpy as np, nearkin as nk\n"
    "lesson = nk.Lesson(np.random.default_rng(0).normal(size=(40, 3)), 2)\n"
    "lesson",
    "print('answers', [(x.a, x.b, x.verdict) for x in lesson.answers], end=' ')\n"
    "print('groups', len(lesson.groups))\n_ = lesson.undo()",
]


@pytest.fixture
def notebook_url(tmp_path):
    """Yield the URL of a notebook of CELLS, in a JupyterLab with settings of its own."""
    cells = [
        {"cell_type": "code", "id": f"cell{index}", "source": source, "metadata": {}}
        | {"outputs": [], "execution_count": None}
        for index, source in enumerate(CELLS)
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}
    (tmp_path / "teach.ipynb").write_text(json.dumps(notebook))
    token = secrets.token_hex()
    variables = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {name: str(tmp_path / name) for name in variables} | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.news_url=None"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | environment, stderr=subprocess.PIPE, text=True
    ) as process:
        lines = queue.Queue()
        reader = threading.Thread(target=lambda: [*map(lines.put, process.stderr), lines.put("")])
        reader.start()
        try:
            log = ""
            while not (match := re.search(r"http://127\.0\.0\.1:[1-9]\d*", log)):
                line = lines.get(timeout=120)
                assert line, f"JupyterLab did not start:\n{log}"
                log += line
            yield f"{match[0]}/doc/tree/teach.ipynb?token={token}"
        finally:
            process.terminate()
            reader.join()


def test_mime_bundle_without_extra_names_what_to_install(monkeypatch):
    lesson = nk.Lesson([[0.0], [1.0], [9.0]])
    assert web.create_mime_bundle(lesson)[0]["text/plain"] == repr(lesson)
    monkeypatch.setitem(sys.modules, "nearkin.web.widget", None)
    assert "nearkin[notebook]" in web.create_mime_bundle(lesson)["text/plain"]


def test_widget_controls_reach_kernel(browser, notebook_url):
    with browser.new_context(viewport={"width": 1500, "height": 1100}) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.goto(notebook_url)
        page.get_by_text("| Idle").wait_for()  # JupyterLab ignores a run before it has a kernel.

        def run_cell(index):
            page.locator(".jp-Cell .cm-content").nth(index).click()
            page.keyboard.press("Control+Enter")

        run_cell(0)
        page.locator(".viewport.drawn").wait_for()
        page.locator(".question h2").click()
        expected = []
        for step in (1, 2):  # In JupyterLab itself, D twice would delete the cell.
            a, b = (int(tag.get_attribute("data-item")) for tag in page.locator(".tag").all())
            expected.append((a, b, "different"))
            expect(page.locator(".verdict").first).to_be_enabled()
            page.keyboard.press("d")
            expect(page.locator(".save-state")).to_contain_text(f"{step} answer")

        page.locator(".groups .name").first.click()
        page.keyboard.type("Sad")
        page.keyboard.press("Tab")
        page.keyboard.type("Dusk\n")
        expect(page.locator(".verdicts")).to_contain_text("Dusk")
        expect(page.locator(".candidate").first).to_be_enabled()
        page.keyboard.press("1")  # In JupyterLab itself, it would make the cell a heading.
        expect(page.locator(".save-state")).to_contain_text("3 answers")

        page.locator(".open-group").first.click()
        page.locator(".member[data-status=open]").first.click()
        page.keyboard.press("m")
        page.keyboard.type("dusk\n")
        expect(page.locator(".toast")).to_contain_text("Moved 1 item to Dusk")
        page.get_by_role("button", name="Split", exact=True).click()
        expect(page.locator(".groups > li")).to_have_count(3)
        page.locator(".group-browser").get_by_role("button", name="Back to the map").click()
        page.get_by_role("button", name="Neighbour map").click()
        expect(page.locator(".viewport")).to_have_attribute("data-projection", "neighbors")

        run_cell(1)
        output = page.locator(".jp-OutputArea-output").last
        expect(output).to_contain_text(f"answers {expected} groups 3")
        expect(page.locator(".groups > li")).to_have_count(2)  # The cell's undo is displayed.
