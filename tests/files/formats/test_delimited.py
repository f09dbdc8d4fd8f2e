"""Text files as people save them read as the clean file does, or raise an error with the cause."""

import csv
import gzip
import io
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nearkin import InputError
from nearkin.tables.ambiguity import AmbiguousInputError

CLEAN = "id,name,mass\n007,\"Smith, José\",1200.5\n008,O'Neil,3.25\n009,D'Arcy,4\n"
SEMICOLONS = "id;name;mass\n007;Smith, José;1.200,5\n008;O'Neil;3,25\n009;D'Arcy;4\n"
TABS = SEMICOLONS.replace(";", "\t")
VARIANTS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": TABS,
    "bars": SEMICOLONS.replace(";", "|"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "utf-16": TABS.replace("\n", "\r\n").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with a quote": '"Birds" of 2024\n\n' + CLEAN,
    "padded title": "Survey,,\nMade by,Ann,\n,,\n" + CLEAN,
    "full-width notes": "Survey of birds,north coast,spring\nMade by Ann,Bob,Cy\n" + CLEAN,
    "full-width prose": "Birds, north coast, 2024\nMade by Ann, Bob, Cy\n" + CLEAN,
    "comments": "# made, by, Ann, Bob\n# 2024\n" + CLEAN + "# the end\n",
    "column numbers": "# note;;;\nColumn;1;2;3\n"
    + SEMICOLONS.replace("\n", ";1\n").replace("mass;1", "mass;n"),
    "units": CLEAN.replace("mass\n", "mass\nno,,kg\n"),
    "headings over names": "Who,,What\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaced header": CLEAN.replace("id,name,mass", " id , name , mass "),
    "space before a quote": CLEAN.replace(',"Smith', ', "Smith'),
    "markdown code block": f"```csv\n{CLEAN}```\n",
    "dash for a unit": CLEAN.replace("mass\n", "mass\n,,-\n"),
    "totals": CLEAN + ",Total,1207.75\n",
    "totals and source": CLEAN + ",Total,1207.75\n\nSource: own survey\n",
    "source and note": CLEAN + "\nSource: Ann, Bob, Cy, and Di, 2024\nNote: masses in kg\n",
    "padded source": CLEAN + ",,\nSource: own survey,,\nMasses were rounded,,\n",
    "source without a blank line": SEMICOLONS + "Quelle: eigene Erhebung;;\n",
    "unlabelled footnote": CLEAN + "\n* Weighed in the second week only\n",
    "labels in cells": CLEAN + "\nSource:,Office,\nLast updated:,2024-01-02,\n",
    "row count": TABS + "(3 rows)\n",
    "repeated header": CLEAN.replace("009,", "id,name,mass\n009,"),
    "concatenated files": CLEAN.replace("009,", "\ufeffid,name,mass\n009,").encode("utf-8-sig"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_reads_as_clean_file(read_content, variant):
    table = read_content(VARIANTS[variant]).table
    assert table.names[:3] == ["id", "name", "mass"]
    assert table.get_strings("id") == ["007", "008", "009"]
    assert table.get_strings("Name") == ["Smith, José", "O'Neil", "D'Arcy"]
    assert table.get_numbers("mass").tolist() == [1200.5, 3.25, 4]


@pytest.mark.parametrize(
    ("variant", "note"),
    [
        ("title", "skipped 2 lines above the table"),
        ("repeated header", "skipped 1 repeat of the header, the first on line 4"),
        (
            "padded source",
            "skipped 2 lines of notes below the table, from line 6: 'Source: own survey'",
        ),
    ],
)
def test_skipped_lines_are_reported(read_content, variant, note):
    assert read_content(VARIANTS[variant]).notes == [note]


def test_notes_below_one_column_are_skipped(read_cells):
    assert read_cells("name\nAnn\nBob\n\nSource: a register\nNote: none\n") == {
        "name": ["Ann", "Bob"]
    }


def test_utf16_txt_with_tabs_is_a_table(read_content):
    assert read_content(VARIANTS["utf-16"], "rows.txt").table.names == ["id", "name", "mass"]


def test_gzip_file_is_read(read_cells):
    assert read_cells(gzip.compress(CLEAN.encode()), "rows.CSV.gz") == read_cells(CLEAN)


@pytest.mark.parametrize(
    "names",
    [
        ["Smith, John", "Cher", "Doe, Jane", "Li, Bo"],
        ["Cher", "Madonna", "Smith, John"],
        ["Acme Company", "Mexico City"],
        ["Smith, John", "Doe, Jane", "Li, Bo"],
        ["Smith,John", "Cher", "Prince", "Doe,Jane"],
        ['"Weird Al" Yankovic', "Cher", "a;b", "Bono"],
        ["Ann", "name", "Note: this is an item"],
    ],
)
@pytest.mark.parametrize(("header", "name"), [("", "a.csv"), ("name\n", "a.csv"), ("", "a.txt")])
def test_list_of_names_is_one_complete_column(read_cells, names, header, name):
    assert list(read_cells(header + "\n".join(names), name).values()) == [names]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2,3\n4,5,6\n", {"column1": ["1", "4"], "column2": ["2", "5"], "column3": ["3", "6"]}),
        ("1.5 2\n3  4\n", {"column1": ["1.5", "3"], "column2": ["2", "4"]}),
        ("5\n6\n", {"column1": ["5", "6"]}),
        ("x\n1,5\n2,25\n", {"x": ["1,5", "2,25"]}),
        ('name\nAnn\n"Bo\nCy\n', {"name": ["Ann", '"Bo', "Cy"]}),
        ("a,a\n1,2\n", {"a": ["1"], "a_2": ["2"]}),
        ("a,b,c\n1,2\n3,4,5\n", {"a": ["1", "3"], "b": ["2", "4"], "c": ["", "5"]}),
        ('text,n\n"a\nb",1\n5" pin,2\n', {"text": ["a\nb", '5" pin'], "n": ["1", "2"]}),
        ('text,n\r\n"a\r\nb",1\r\n"c\rd",2\r\n', {"text": ["a\r\nb", "c\rd"], "n": ["1", "2"]}),
        ('text\tn\n"Hi" she said\t1\nno\t2\n', {"text": ['"Hi" she said', "no"], "n": ["1", "2"]}),
        ('n\ttext\n1\t"a\nb"\n2\tc\n', {"n": ["1", "2"], "text": ["a\nb", "c"]}),
        ("text,n\na\0b,1\nNULL,2\n", {"text": ["a\0b", "NULL"], "n": ["1", "2"]}),
        ("name,n\nA,1\nB,2\nTotal,9\n", {"name": ["A", "B", "Total"], "n": ["1", "2", "9"]}),
        ("name,n\nA,1\nB,2\n\nC,\n", {"name": ["A", "B", "C"], "n": ["1", "2", ""]}),
        ("text,n\nA,1\n\nNote: b,2\n", {"text": ["A", "Note: b"], "n": ["1", "2"]}),
    ],
)  # fmt: skip
def test_no_row_or_cell_is_lost(read_cells, text, expected):
    assert read_cells(text) == expected


@pytest.mark.parametrize("separator", ["\t", "|"])
@pytest.mark.parametrize("text_first", [True, False])
def test_unpaired_quotes_do_not_merge_rows(read_cells, separator, text_first):
    texts = ['"Big pipe', "nut", 'bolt 5"', "washer"]
    rows = [("text", "n"), *zip(texts, "1234", strict=True)]
    content = "".join(separator.join(row if text_first else row[::-1]) + "\n" for row in rows)
    assert read_cells(content) == {"text": texts, "n": list("1234")}


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    cells=st.lists(st.text('aé ,;\t"\r\n\\', max_size=6), min_size=1, max_size=6),
    separator=st.sampled_from(",;§"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_standard_csv_round_trips(read_cells, cells, separator, quoting):
    stream = io.StringIO()
    rows = [("n", "text", "m"), *((n, cell, n) for n, cell in enumerate(cells))]
    csv.writer(stream, delimiter=separator, quoting=quoting).writerows(rows)
    assert read_cells(stream.getvalue(), separator=separator)["text"] == cells


def test_options_override_inference(read_cells, read_content):
    assert read_cells("Town\nOslo\n", header=True) == {"Town": ["Oslo"]}
    assert read_cells("Town\nOslo\n", expected=("town",)) == {"Town": ["Oslo"]}
    assert read_cells("name\nAnn\n", header=False) == {"column1": ["name", "Ann"]}
    assert read_cells("a,1\nb,2\n", separator="none") == {"column1": ["a,1", "b,2"]}
    assert read_cells("市,n\n札幌,1\n".encode("cp932"), encoding="cp932")["市"] == ["札幌"]
    assert read_cells('"x\ny\nAnn\n', "a.txt", skip_rows=2) == {"text": ["Ann"]}
    assert read_content("a;b\nx;3.750\n", decimal=",").table.get_numbers("b").tolist() == [3750]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "header but no rows"),
        (CLEAN.encode("cp1252"), r"line 2 .* --encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ('a,b\n"x\ny",1\nz,2\nu,3,4\nw,5\n', "line 5 .* has 3 cells"),
        ("a,b\n" + "1,2\n" * 500 + "1,2,3,4,5\n", "line 502 .* has 5 cells"),
        ('a,b\n1,2\n"x,3\n4,5\n', "line 3 .* quote"),
        ('a,b\n1,2\n"x" y,3\n4,5\n', "line 3 .* quote"),
    ],
)
def test_malformed_file_error_names_cause(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_encoding_error_offers_choices_and_survives_pickling(read_content):
    with pytest.raises(AmbiguousInputError) as caught:
        read_content(CLEAN.encode("cp1252"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.option, error.reason) == ("encoding", "line 2 is not utf-8 text")
    table = read_content(CLEAN.encode("cp1252"), encoding=error.choices[0]).table
    assert table.get_strings("name")[0] == "Smith, José"


@pytest.mark.parametrize("separator", [";", "\t", "|", ","])
def test_points_that_may_group_thousands_are_refused(read_content, separator):
    content = "name,n\na,1.234\nb,987\nc,12.000\n".replace(",", separator)
    with pytest.raises(AmbiguousInputError, match=r"'n'.*'1\.234'.*--decimal"):
        read_content(content).table.get_numbers("n")
    assert read_content(content, decimal=",").table.get_numbers("n").tolist() == [1234, 987, 12000]
    assert read_content(content).table.infer_types().get_strings("n")[2] == "12.000"


def test_three_decimals_between_commas_are_decimals(read_content):
    table = read_content("lat,lon\n48.856,2.350\n51.507,7.120\n").table
    assert table.get_numbers("lon").tolist() == [2.35, 7.12]


def test_comma_in_another_column_does_not_rescale_a_csv(read_content):
    with pytest.raises(AmbiguousInputError, match="--decimal"):
        read_content('mass,tags\n1.250,"1,5"\n2.500,"2,7"\n').table.get_numbers("mass")


@pytest.mark.parametrize(
    ("taught", "applied", "expected"),
    [
        ("a,x\nA,1.44\n", "a;x\nB;1,705\n", None),
        ("a,x\nA,1.44\n", "a\tx\nB\t1,705\n", None),
        ("a,x\nA,1.44\n", 'a,x\nB,"1,705"\n', None),
        ('a,x\nA,"1,200.5"\n', "a;x\nB;1,705\n", None),
        ('a,x\nA,"1,200.5"\n', 'a,x\nB,"1,705"\n', 1705),
        ("a;x\nA;1,44\n", "a;x\nB;1,705\n", 1.705),
        ("a;x\nA;1,44\n", "a,x\nB,1.705\n", 1.705),
        ("a;x\nA;2.124,3\n", "a;x\nB;1.705\n", 1705),
        ("a;x\nA;1.44\n", "a;x\nB;1.705\n", 1.705),
    ],
)
def test_earlier_notation_applies_only_where_plausible(read_content, taught, applied, expected):
    default, table = read_content(taught).table.get_notation("x"), read_content(applied).table
    if expected is None:
        with pytest.raises(AmbiguousInputError, match="--decimal"):
            table.get_numbers("x", default)
    else:
        assert table.get_numbers("x", default).tolist() == [expected]


@pytest.mark.parametrize("stray", ["69.71 gbp", "xx", "1.2.3"])
def test_rare_stray_cell_is_missing_and_located_by_line(read_content, stray):
    rows = [f"row {n},{stray if n == 70 else n + 0.5}" for n in range(100)]
    table = read_content("\n".join(["Title", "", "name,x", '"two\nlines",--', *rows])).table
    assert np.flatnonzero(np.isnan(table.get_numbers("x", allow_stray=True))).tolist() == [0, 71]
    (note,) = table.get_parsing_notes("x")
    assert "1 cell" in note and f"line 76 has {stray!r}" in note
    with pytest.raises(InputError, match="line 76"):
        table.get_numbers("x")


def test_long_file_keeps_order_and_digits(read_content):
    numbers = [n / 7 for n in range(300_000)]
    content = "name,x\n" + "".join(f'"row\n{n}",{x!r}\n' for n, x in enumerate(numbers))
    table = read_content(content).table
    assert table.get_numbers("x").tolist() == numbers
    assert table.get_strings("name") == [f"row\n{n}" for n in range(len(numbers))]
    assert table.locate_row(299_999) == "line 600000"


def test_footnotes_in_padded_rows_are_skipped(read_cells):
    text = "name,x,y\nA,1,2\nB,2,3\n,,\n* provisional,,\nData from the census of 2021,,\n"
    assert read_cells(text)["name"] == ["A", "B"]


def test_three_decimals_beside_a_small_integer_are_decimals_between_commas(read_content):
    table = read_content("name,x\nA,1.250\nB,0\nC,3.125\n").table
    assert table.get_numbers("x").tolist() == [1.25, 0, 3.125]
