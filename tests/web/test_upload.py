"""Downloads, and uploads that the page must ask about."""

import base64
import codecs

import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect
from web.driver import read_csv_download

import nearkin as nk
from nearkin.files.reading import read

ORDERS = {
    "city": ["Zürich", "Oslo"] * 20,
    "amount": [2, 2001] * 20,
    "day": ["2027-01-04", "2027-04-01"] * 20,
}


def write_workbook(path, sheets):
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def test_uploaded_rows_get_predicted_groups(lesson, driver, tmp_path):
    path = tmp_path / "next week.csv"
    path.write_text("ring,wing,noise,weight\nblue,26,0,39\nred,20,0,48\n")
    with driver.page.expect_download() as download:
        driver.upload_file(path)
    assert download.value.suggested_filename == "next week-groups.csv"
    groups = [int(row["group"]) for row in read_csv_download(download.value)]
    rows = {"ring": ["blue", "red"], "wing": [26, 20], "noise": [0, 0], "weight": [39, 48]}
    assert groups == lesson.predict(rows).tolist()


def test_csv_export_has_one_byte_order_mark(driver):
    driver.get_button("Export").click()
    assert driver.download_file("CSV").path().read_bytes().startswith(codecs.BOM_UTF8 + b"id,")


@pytest.mark.parametrize(
    ("column", "content", "right_preview", "wrong_preview", "expected_row"),
    [
        ("city", "city;n\nZürich;1\nZürich;2\n".encode("cp1252"), "Zürich", None, 0),
        ("amount", b"amount;n\n2,001;a\n2,001;b\n", "2001", "2.001", 1),
        ("day", b"day;n\n04/01/2027;1\n04/01/2027;2\n", "4 January 2027", "1 April 2027", 0),
    ],
    ids=["encoding", "decimal", "dates"],
)
def test_ambiguous_upload_asks_with_previews(
    column, content, right_preview, wrong_preview, expected_row, tmp_path, start_server, open_page
):
    lesson = nk.Lesson({column: ORDERS[column]}, 2)
    driver = open_page(start_server(lesson))
    (tmp_path / "new.csv").write_bytes(content)
    driver.upload_file(tmp_path / "new.csv")
    dialog = driver.page.get_by_role("dialog")
    expect(dialog).to_contain_text(wrong_preview or right_preview)
    assert "--" not in dialog.inner_text()
    with driver.page.expect_download() as download:
        dialog.locator(".choice", has_text=right_preview).first.click()
    groups = [int(row["group"]) for row in read_csv_download(download.value)]
    assert groups == [lesson.labels[expected_row]] * 2


def test_workbook_upload_uses_taught_sheet_or_asks(tmp_path, start_server, open_page):
    lesson = nk.Lesson({"amount": ORDERS["amount"]}, 2, reading={"options": {"sheet": "Current"}})
    driver = open_page(start_server(lesson))
    old, new = [["amount"], [2], [2], [2]], [["amount"], [2001], [2001]]
    write_workbook(tmp_path / "same.xlsx", {"Archive": old, "Current": new})
    write_workbook(tmp_path / "other.xlsx", {"2026": old, "2027": new})
    with driver.page.expect_download() as taught:
        driver.upload_file(tmp_path / "same.xlsx")
    driver.upload_file(tmp_path / "other.xlsx")
    expect(driver["dialog .choice"]).to_contain_text(["3 rows", "2 rows"])
    with driver.page.expect_download() as chosen:
        driver.get_button("2027").click()
    for download in (taught, chosen):
        assert [row["amount"] for row in read_csv_download(download.value)] == ["2001"] * 2


def test_upload_error_is_displayed_until_next_action(driver, tmp_path):
    (tmp_path / "large.csv").write_bytes(b"1,2,3\n" * 1_200_000)
    driver.upload_file(tmp_path / "large.csv")
    expect(driver[".toast"]).to_contain_text("large.csv is too large for the page")
    driver.open_tab("Columns")
    expect(driver[".toast"]).to_be_empty()


def test_upload_reads_no_local_file(tmp_path, connect_client, monkeypatch):
    for shade in range(6):
        Image.new("L", (8, 8), 40 * shade).save(tmp_path / f"{shade}.png")
    table_path = tmp_path / "table.csv"
    table_path.write_text("photo\n" + "".join(f"{shade}.png\n" for shade in range(6)))
    send = connect_client(nk.Lesson(read(table_path).table, 2))
    assert send("get_dataset")["dataset"]["kind"] == "image"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "open", lambda *_, **__: pytest.fail("an image was opened"))
    for prefix in ("", f"{tmp_path}/"):
        content = f"photo\n{prefix}0.png\n{prefix}1.png\n".encode()
        reply = send(
            "apply_to_upload", fileName="new.csv", content=base64.b64encode(content).decode()
        )
        assert "photo" in reply["error"]
    options = {"image_directory": str(tmp_path)}
    reply = send("apply_to_upload", fileName="new.csv", content="", options=options)
    assert "unknown field `image_directory`" in reply["error"]
