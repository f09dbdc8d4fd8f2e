"""The matching page, for one table and for two."""

import numpy as np
import pytest
from playwright.sync_api import expect
from record_data import (
    generate_linked_people,
    generate_people,
    generate_products,
    get_matched_pairs,
    list_pairs,
    write_rows,
)
from web.driver import read_csv_download

import nearkin as nk


@pytest.fixture(scope="module")
def people():
    return generate_people(60, noise=0.05)


@pytest.fixture
def matcher(people):
    return nk.Matcher(people[0])


def answer_on_page(driver, entities, count):
    for step in range(1, count + 1):
        a, b = driver.get_question_ids()
        driver.press_answer_key("s" if entities[a] == entities[b] else "d")
        driver.wait_for_step_count(step)


def find_records(driver, text):
    """Search the review queue, and return the ids of the records that it then displays."""
    driver.page.get_by_role("searchbox", name="Find a record").fill(text)
    driver.wait_until_idle()
    return driver.get_item_ids(".record")


def export_form(driver, form):
    driver.get_button("Export").click()
    driver.get_button(form).click()
    return read_csv_download(driver.download_file("CSV"))


def test_one_table_journey(tmp_path, people, start_server, open_page):
    rows, entities = people
    with nk.Matcher.create(tmp_path / "people.lesson", rows[:-10]) as matcher:
        driver = open_page(start_server(matcher))
        assert driver.get_question_ids() == matcher.question()
        answer_on_page(driver, entities, 3)
        low, high = matcher.estimate_quality().recall_interval
        expect(driver["[aria-label=Recall]"]).to_contain_text(f"{low:.0%} to {high:.0%}")
        ids = [row["entity"] for row in driver.export_csv()]
        assert list_pairs(ids) == list_pairs(entities[:-10])
        assert len(export_form(driver, "Entities")) == len(set(ids))
        with driver.page.expect_download() as download:
            driver.upload_file(write_rows(tmp_path / "next.csv", rows[-10:]))
        id_by_entity = dict(zip(entities, ids, strict=False))
        applied = [row["entity"] for row in read_csv_download(download.value)]
        assert applied == [id_by_entity.get(entity, "") for entity in entities[-10:]]
        with nk.Matcher.open(tmp_path / "people.lesson") as stored:
            assert len(stored.answers) == 3


def test_two_table_journey(tmp_path, start_server, open_page):
    first, second, entities = generate_products(60)
    matcher = nk.Matcher(first, second[:-5])
    driver = open_page(start_server(matcher))
    a, b = matcher.question()
    expect(driver[".question .tag"]).to_have_text([f"Afirst #{a}", f"Bsecond #{b}"])
    expect(driver[".question [aria-label='name = title'] p"]).to_have_text(
        [first[a]["name"], second[b]["title"]]
    )
    answer_on_page(driver, entities, 3)
    expect(driver[".totals"]).to_contain_text("one-to-one")
    pairs = {(int(row["left"]), int(row["right"])) for row in driver.export_csv()}
    assert pairs == list_pairs(entities[:-5], 60)

    assert sorted(find_records(driver, second[0]["title"])) == [entities[60], 60]
    driver.get_button("Split off second #0").click()
    driver.wait_for_step_count(4)
    assert pairs - get_matched_pairs(matcher) == {(entities[60], 0)}
    with driver.page.expect_download() as download:
        driver.upload_file(write_rows(tmp_path / "next.csv", second[-5:]))
    applied = [int(row["entity"]) for row in read_csv_download(download.value)]
    assert applied == matcher.get_entity_ids()[entities[-5:]].tolist()


def test_split_join_and_undo(people, matcher, start_server, open_page):
    rows, _ = people
    before = matcher.get_entity_ids()
    groups = (np.flatnonzero(before == each) for each in before)
    members = next(group for group in groups if len(group) == 3 and all(rows[group[0]].values()))
    driver = open_page(start_server(matcher))
    assert sorted(find_records(driver, rows[members[0]]["last"])) == members.tolist()
    driver.get_button(f"Split off #{members[2]}").dblclick()
    driver.wait_for_step_count(1)
    assert get_matched_pairs(matcher) == {p for p in list_pairs(before) if members[2] not in p}

    find_records(driver, "")
    find_records(driver, rows[members[0]]["last"])
    driver[f".entity[data-entity='{members[0]}'] [data-key=join]"].click()
    other = int(np.flatnonzero(before != members[0])[0])
    find_records(driver, rows[other]["phone"])
    driver.get_button(f"Join with {members[0]}").click()
    driver.wait_for_step_count(2)
    assert len(set(matcher.get_entity_ids()[[members[0], members[1], other]])) == 1
    expect(driver.get_button("Confirmed")).to_be_visible()
    driver[".toast .action"].click()
    driver.wait_for_step_count(1)
    assert matcher.get_entity_ids()[other] == before[other]


def test_review_queue_pages_through_every_entity(matcher, start_server, open_page):
    driver, displayed = open_page(start_server(matcher)), []
    while True:
        displayed += driver[".entity"].evaluate_all("all => all.map(e => Number(e.dataset.entity))")
        if driver[".review-footer [data-key=page-next]"].is_disabled():
            break
        driver[".review-footer [data-key=page-next]"].click()
        driver.wait_until_idle()
    ids, confidences = matcher.get_entity_ids(), matcher.get_confidences()
    assert sorted(displayed) == np.unique(ids).tolist()
    lowest = [confidences[ids == each].min().round(4) for each in displayed]
    assert lowest == sorted(lowest)
    counts = driver[".histogram li"].evaluate_all("all => all.map(e => Number(e.dataset.count))")
    assert sum(counts) == len(matcher.result.fit.entities.probabilities)


def test_picked_pair_shows_differences_and_evidence(people, start_server, open_page):
    record = {
        "first": "<b>Ada</b>",
        "last": "Lovelace",
        "born": "1815-12-10",
        "city": "Bath",
        "phone": "",
    }
    rows = [record, record | {"last": "Lovelase", "city": "York", "phone": "555-0101"}, *people[0]]
    matcher = nk.Matcher(rows)
    driver = open_page(start_server(matcher))
    find_records(driver, "1815-12-10")
    driver[".record [data-key=pick-0]"].click()
    driver[".record [data-key=pick-1]"].click()
    expect(driver[".question mark"]).to_have_text(["c", "s", "Bath", "York"])
    expect(driver[".question [aria-label=first] p"].first).to_have_text("<b>Ada</b>")
    evidence = matcher.result.explain_pair(0, 1).field_evidence
    expect(driver[".question [aria-label=born] .evidence.for"]).to_have_text(f"+{evidence[2]:.1f}")
    expect(driver[".question [aria-label=city] .evidence.against"]).to_be_visible()
    driver.press_answer_key("d")
    driver.wait_for_step_count(1)
    assert (0, 1) not in get_matched_pairs(matcher)


def test_large_entity_pages_through_its_records(people, connect_client):
    send = connect_client(nk.Matcher([people[0][0]] * 20 + people[0]))
    pages = [send("get_entity", entityId=0, offset=offset)["entity"] for offset in (0, 8, 16)]
    ids = [record["id"] for page in pages for record in page["records"]]
    assert len(set(ids)) == len(ids) == pages[0]["size"] > 20


def test_page_ids_put_removed_records_last(connect_client):
    first, second, _ = generate_linked_people(30)
    matcher = nk.Matcher(first, second)
    matcher.answer(29, 0, "different")
    send = connect_client(matcher)
    matcher.update_rows(first[:29], second)
    assert send("get_dataset")["dataset"]["rowCount"] == 29 + len(second)
    labels = [item["label"] for item in send("get_items", ids=[29, 29 + len(second)])["items"]]
    assert labels == ["second #0", "first #29"]
    send("answer", a=30, b=2, verdict="same", revision=matcher.revision)
    assert matcher.answers[-1].rows == (2, 1)


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ({"type": "answer", "a": 0, "b": 1, "verdict": "same", "revision": 2}, "one table"),
        ({"type": "get_evidence", "a": 0, "b": 999}, "no item 999"),
        ({"type": "split_record", "row": 999, "revision": 2}, "no item 999"),
        ({"type": "join_entities", "firstId": 0, "secondId": 999, "revision": 2}, "no entity"),
        ({"type": "export_rows", "format": "csv", "form": "other"}, "form must be"),
    ],
)
def test_invalid_message_changes_nothing(connect_client, message, error):
    matcher = nk.Matcher(*generate_linked_people(30)[:2])
    assert error in connect_client(matcher)(**message)["error"]
    assert matcher.answers == []
