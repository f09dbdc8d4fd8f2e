"""Group the 2,500 raw Stack Overflow titles with the page alone, and check the exported file.

A simulated user, who knows each title's true tag, reads only what the page displays.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import datasets
from benchmarks.common.timing import create_parser
from benchmarks.page.latency import open_page
from tests.web.driver import launch_chromium


def load_titles(data_directory):
    """Return the titles and their tags. The file numbers the tags, so each is named by a word."""
    path = data_directory / "stackoverflow.csv"
    titles, labels = (datasets.load_column(path, name) for name in ("text", "label"))
    words = [set(re.findall(r"[a-z]{2,}", title.lower())) for title in titles]
    totals = Counter(word for each in words for word in each)
    tags = {}
    for label in set(labels):
        counts = Counter(
            w for each, x in zip(words, labels, strict=True) if x == label for w in each
        )
        tags[label] = max(sorted(counts), key=lambda word: 2 * counts[word] - totals[word])
    return titles, [tags[label] for label in labels]


def list_group_ids(driver):
    return driver[".groups > li:not([inert])"].evaluate_all("all => all.map(e => +e.dataset.group)")


def name_open_group(driver, true_labels, used_names):
    """Name the open group after the most frequent tag on its first page, and return the name."""
    tag = Counter(true_labels[row] for row in driver.get_member_ids()).most_common(1)[0][0]
    name = next(n for n in (tag, *(f"{tag} {i}" for i in range(2, 30))) if n not in used_names)
    driver[".group-browser .name"].click()
    driver.keyboard.type(f"{name}\n")
    expect(driver.page.get_by_role("button", name=f"Open {name}", exact=True)).to_be_attached()
    driver.wait_until_idle()
    return name


def pick_group(driver, name):
    driver.keyboard.type(f"{name}\n")
    driver.wait_until_idle()


def run_journey(driver, true_labels):
    groups = {}
    for group in list_group_ids(driver):
        driver.open_group(group)
        groups[name_open_group(driver, true_labels, groups)] = group
    yield f"Named {len(groups)} groups: {', '.join(groups)}."

    source = next((name for name in groups if re.search(r" \d+$", name)), list(groups)[-1])
    target = re.sub(r" \d+$", "", source) if " " in source else next(iter(groups))
    sizes = driver.get_group_sizes()
    driver.open_group(groups.pop(source))
    driver.get_button("Merge…").click()
    pick_group(driver, target)
    expect(driver[".toast"]).to_contain_text("Merged")
    driver.wait_until_idle()
    new_sizes = driver.get_group_sizes()
    yield f"Merged {source} ({sizes[source]}) and {target} ({sizes[target]}): {new_sizes[target]}."

    largest = max(set(groups) - {target}, key=new_sizes.get)
    driver.open_group(groups[largest])
    driver.get_button("Split").click()
    expect(driver[".toast"]).to_contain_text("Split")
    driver.wait_until_idle()
    new_name = name_open_group(driver, true_labels, groups)
    sizes = driver.get_group_sizes()
    yield f"Split {new_name} ({sizes[new_name]}) from {largest} ({new_sizes[largest]})."

    tag = next(name for name in groups if name not in (target, largest) and " " not in name)
    driver.open_group(groups[tag])
    driver.get_button("Least sure").click()
    driver.wait_until_idle()
    page_ids = driver.get_member_ids()
    corrections = {row: true_labels[row] for row in page_ids if true_labels[row] != tag}
    for other in dict.fromkeys(corrections.values()):
        for row in [row for row in corrections if corrections[row] == other]:
            driver[f".member[data-item='{row}']"].click()
        driver.keyboard.press("m")
        pick_group(driver, other)
        expect(driver[".toast"]).to_contain_text("Moved")
        driver.wait_until_idle()
    confirmed = driver.get_item_ids(".member[data-status=open]")
    if confirmed:
        driver.confirm_members()
        expect(driver[".toast"]).to_contain_text("Confirmed")
    yield f"On one page of {tag}: moved {len(corrections)}, confirmed {len(confirmed)}."

    exported = [row["group_name"] for row in driver.export_csv()]
    driver.wait_until_idle()
    assert Counter(exported) == driver.get_group_sizes()
    assert all(exported[row] == tag for row in confirmed)
    assert all(exported[row].startswith(other) for row, other in corrections.items())
    score = adjusted_rand_score(true_labels, exported)
    yield f"The export of {len(exported):,} rows agrees with the screen. ARI {score:.2f}."


def main():
    data_directory = create_parser(__doc__).parse_args().data
    path, true_labels = data_directory / "stackoverflow.csv", load_titles(data_directory)[1]
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "nearkin", "teach", path, "--columns", "text"]
        command += ["--clusters", "20", "--lesson", Path(directory) / "titles.lesson"]
        command += ["--no-browser", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = next(m[0] for line in process.stdout if (m := re.search(r"http://\S+", line)))
                with (
                    sync_playwright() as playwright,
                    launch_chromium(playwright) as browser,
                    open_page(browser, url) as driver,
                ):
                    for line in run_journey(driver, true_labels):
                        print(line, flush=True)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
