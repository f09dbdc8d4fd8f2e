"""The main journey in the stock Firefox, at twice the pixel density, through Marionette."""

import csv
import json
import os
import shutil
import subprocess
from collections import Counter

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from web import samples
from web.driver import IS_IDLE_SCRIPT, TIMEOUT_MS

import nearkin as nk

# No telemetry, update, captive-portal or other background request.
PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.region.update.enabled": False,
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.update.enabled": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "browser.startup.page": 0,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "marionette.port": 0,  # A free port, which Firefox writes to MarionetteActivePort.
    "layout.css.devPixelsPerPx": "2",
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}


def wait_until(condition):
    return Wait(None, timeout=TIMEOUT_MS / 1000, interval=0.05).until(lambda _: condition())


@pytest.fixture
def firefox(tmp_path):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not installed")
    profile = tmp_path / "profile"
    profile.mkdir()
    preferences = PREFERENCES | {"browser.download.dir": str(tmp_path)}
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [executable, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = os.environ | {"HOME": str(tmp_path), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with subprocess.Popen(command, env=environment) as process:
        try:
            port_file = profile / "MarionetteActivePort"
            port = wait_until(lambda: port_file.exists() and port_file.read_text().strip())
            client = Marionette("127.0.0.1", int(port))
            client.start_session()
            client.timeout.implicit = TIMEOUT_MS / 1000
            client.set_window_rect(width=1280, height=800)
            yield client
            client.delete_session()
        finally:
            process.terminate()


def test_main_journey(firefox, start_server, tmp_path):
    def find_element(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def press_keys(text):
        firefox.actions.sequence("key", "keyboard").send_keys(text).perform()

    def wait_for_text(selector, text):
        script = f"""const element = document.querySelector(arguments[0]);
            return element?.textContent.includes(arguments[1]) && ({IS_IDLE_SCRIPT})()"""
        wait_until(lambda: firefox.execute_script(script, [selector, text]))

    def press_answer_key(key, step):
        find_element(".verdict[aria-disabled=false]")
        press_keys(key)
        wait_for_text(".save-state", f"{step} answer")

    lesson = nk.Lesson(samples.create_tickets()[0], 3)
    firefox.navigate(start_server(lesson).url)
    press_answer_key("d", 1)
    canvas = find_element("canvas.points")
    assert canvas.get_property("width") == 2 * canvas.get_property("clientWidth")

    find_element(".groups .name").click()
    press_keys(f"Sad{Keys.TAB}Dusk{Keys.TAB}Suds{Keys.ENTER}")
    wait_for_text(".verdicts", "Suds")
    row = lesson.suggest_row()
    press_answer_key("1", 2)
    assert len(lesson.answers) == 1 and [each.row for each in lesson.outcome.assignments] == [row]

    find_element(".open-group").click()
    find_element(".member p").click()
    press_keys(f"mdusk{Keys.ENTER}")
    wait_for_text(".toast", "Moved 1 item to Dusk")
    find_element(".group-browser .primary[aria-disabled=false]")
    press_keys("c")
    wait_for_text(".toast", "Confirmed")
    press_keys(Keys.ESCAPE)

    find_element("[aria-label='Neighbour map']").click()
    find_element(".viewport[data-projection=neighbors][aria-busy=false]")
    press_keys("/refund")
    wait_for_text(".search-summary", "30 items found")

    find_element("header .secondary").click()
    find_element(".export .choices button").click()
    path = tmp_path / "Lesson-groups.csv"
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") == 91)
    with path.open(encoding="utf-8-sig", newline="") as file:
        sizes = Counter(row["group_name"] for row in csv.DictReader(file))
    assert sizes == {group.name: group.size for group in lesson.groups}
