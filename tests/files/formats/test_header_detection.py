"""The header is found by evidence. No data row is taken for it, and doubt is an error."""

import pytest

from nearkin.tables.ambiguity import AmbiguousInputError


def join_lines(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "names", "first_cells"),
    [
        ("a,1 / b,2", "column1,column2", "a b"),
        ("land,2019,2020 / A,1,2", "land,2019,2020", "A"),
        ("land,2019,2020,Mean / A,1,2,1.5 / B,3,3,3", "land,2019,2020,Mean", "A B"),
        (",x / 0,5 / 1,7", "unnamed 1,x", "0 1"),
        ("x,y / r1,1,2 / r2,3,4", "unnamed 1,x,y", "r1 r2"),
        ("Q1,Q2 / yes,no / no,no", "Q1,Q2", "yes no"),
        ("#,x / 1,2", "#,x", "1"),
        ("First,Last / Ann,Lee / Bo,", "First,Last", "Ann Bo"),
        ("Pet Name,Home Town / Rex,Oslo / Tom,Rome", "Pet Name,Home Town", "Rex Tom"),
        ("vogel,insel / Adelie,Dream / Gentoo,Biscoe", "vogel,insel", "Adelie Gentoo"),
        ("Vogel,Ring / Adelie,N1A1 / Gentoo,N2A2", "Vogel,Ring", "Adelie Gentoo"),
        ("a,x / A, / B,tall / C,1 / D,2", "a,x", "A B C D"),
        ("Ann, / Bo,1 / Cy,2", "column1,column2", "Ann Bo Cy"),
        ("city,1/22/20,1/23/20 / Rome,1,2 / Oslo,3,5", "city,1/22/20,1/23/20", "Rome Oslo"),
        ("city,9:00,10:00 / Rome,1,2 / Oslo,3,5", "city,9:00,10:00", "Rome Oslo"),
        ("city,400,402 / Rome,1,2 / Oslo,3,5", "city,400,402", "Rome Oslo"),
        ("region,<18,>65 / Nord,1,2 / Sud,3,5", "region,<18,>65", "Nord Sud"),
        # The first row of data has words where the others have numbers.
        ("sample,lead,zinc / S1,<0.5,<2 / S2,1.5,4 / S3,2,5", "sample,lead,zinc", "S1 S2 S3"),
        ("probe,lead,zinc / A,ND,BDL / B,1.5,4 / C,2,5", "probe,lead,zinc", "A B C"),
        ("lead,zinc / <0.5,<2 / 1.5,4 / 2,5", "lead,zinc", "<0.5 1.5 2"),
        ("lead,zinc / ND,ND / 1.5,4 / 2,5", "lead,zinc", "ND 1.5 2"),
        ("S1,<0.5,<2 / S2,1.5,4 / S3,2,5", "column1,column2,column3", "S1 S2 S3"),
        ("name,a,b / Ann,unknown,unknown / Bob,1,2 / Cid,3,4", "name,a,b", "Ann Bob Cid"),
        ("name,a,b / Ann,tbd,ask / Bob,1,ask / Cid,3,4 / Di,5,6", "name,a,b", "Ann Bob Cid Di"),
        ("name,size / Ann,M / Bob,38 / Cy,40", "name,size", "Ann Bob Cy"),
        ("item,qty / Salt,pcs / Egg,3 / Ham,2", "item,qty", "Salt Egg Ham"),
        ("name,grade,mark / Ann,A,C / Bob,1,2 / Cy,2,3", "name,grade,mark", "Ann Bob Cy"),
        ("name,lo,hi / Ann,low,high / Bob,1,2 / Cy,2,3", "name,lo,hi", "Ann Bob Cy"),
        ("well,no3,po4 / W1,low,high / W2,1,2 / W3,2,3", "well,no3,po4", "W1 W2 W3"),
        ("bird,m1,m2 / Tern,low,high / Gull,1,2 / Auk,2,3", "bird,m1,m2", "Tern Gull Auk"),
        ("name,age,age / Ann,old,young / Bob,1,2 / Cy,2,3", "name,age,age_2", "Ann Bob Cy"),
        ("name,q1,q2,q3,q4,q5 / Ann,absent,ill,late,excused,away / Bob,1,2,3,4,5 / Cy,2,3,4,5,7",
         "name,q1,q2,q3,q4,q5", "Ann Bob Cy"),
        # Text whose data reads like column names.
        ("Feld,Typ / id,int / name,text / city,text", "Feld,Typ", "id name city"),
        ("english,german / house,Haus / name,Name / city,Stadt", "english,german",
         "house name city"),
        # Text without a header.
        ("Ann Lee,Paris / Bob Ray,London / Cy Lee,Rome", "column1,column2", "Ann Bob Cy"),
        ("Ann Lee,12 High St / Bob Ray,3 Low Rd", "column1,column2", "Ann Bob"),
        ("Ann,ann@example.org / Bob,bob@example.org", "column1,column2", "Ann Bob"),
        ("Ann,Paris / Bob,Paris / Cy,Rome", "column1,column2", "Ann Bob Cy"),
        # Headers with blank cells, and rows of units.
        (
            "Division,Team,Role, / ,,, / 10-00,,,Kitchen / 10-00,A,Cook,Kitchen / 20-00,B,Aid,Hall",
            "Division,Team,Role,unnamed 4",
            "10-00 10-00 20-00",
        ),
        (
            "year,month,high,,low / ,,degC,,degC / 2001,1,17.5,,3.1 / 2002,2,18.5,,4.1",
            "year,month,high,low",
            "2001 2002",
        ),
        ("time,load,flow / d,mg/L,cfs / 0,1,2 / 1,2,3 / 2,3,4", "time,load,flow", "0 1 2"),
        (",,Sales,Sales / zone,city,2023,2024 / N,Oslo,1,2 / S,Rome,3,4 / S,Bari,5,6",
         "zone,city,2023,2024", "N S S"),
        ("station,wind,air / -,knots,mbar / A,1,1000 / B,2,1001", "station,wind,air", "A B"),
        ("site,rain,wind / Unit,mm,m/s / Oslo,1,2 / Rome,3,4", "site,rain,wind", "Oslo Rome"),
        ("mass,speed / kg,m/s / 1,2 / 3,4", "mass,speed", "1 3"),
        ("name,cold,,warm, / ,min,max,min,max / A,1,2,3,4 / B,5,6,7,8",
         "name,min,max,min_2,max_2", "A B"),
        # Notes above the header.
        ("Yearly report,, / 1,2,3 / 4,5,6", "column1,column2,column3", "1 4"),
        ("Places, / name,country / Oslo,Norway / Rome,Italy", "name,country", "Oslo Rome"),
        ("Exported,2024-01-05 / Rows,2 / name,mass / A,1 / B,2 / C,3", "name,mass", "A B C"),
        ("Staff list,Acme Ltd / Made by Ann,HR / name,city / Bo,Oslo / Cy,Rome",
         "name,city", "Bo Cy"),
        ("Title,Soil survey,2024 / Author,Ann Lee,v2 / plot,ph,clay / A,6.5,20 / B,7,30 / C,5,10",
         "plot,ph,clay", "A B C"),
        ("Bird count,Spring,Draft / By Ann,Field office,Private / kin,zinc,lead / A,1,2 / B,3,4",
         "kin,zinc,lead", "A B"),
        ("Source: us,all,new / Note: no,old,one / kin,zinc,lead / A,1,2 / B,3,4 / C,5,6",
         "kin,zinc,lead", "A B C"),
    ],
)  # fmt: skip
def test_header_and_first_row_are_found(read_cells, text, names, first_cells):
    cells = read_cells(join_lines(text))
    assert list(cells) == names.split(",")
    assert [cell.split()[0] for cell in next(iter(cells.values()))] == first_cells.split()


def test_header_option_keeps_a_header_with_a_blank_last_cell(read_cells):
    text = "Sparte,Trupp,Amt, / ,,, / 10-00,,,Kitchen / 10-00,A,Cook,Kitchen / 20-00,B,Aide,Hall"
    assert list(read_cells(join_lines(text), header=True))[:3] == ["Sparte", "Trupp", "Amt"]


@pytest.mark.parametrize(
    "text",
    [
        "Ann Lee,Paris / Bob Ray,London / Cy Twombly,Rome",
        "Trading Style,Registered Office / Acme Ltd,New York / Beta Inc,San Jose",
        "Ann,Price / Bob,Smith / Cy,Jones",
        "Tom Price,Kansas City / Bob Ray,London / Cy Young,Rome",
        "Acme Ltd,Supplier / Bolt Inc,Retail / Cog plc,Bank",
        "Puffin,Bird / Pike,Fish / Oak,Tree",
        "Fix login,high / Add the new button,low / Drop old table,medium",
        "Ann Lee,Paris / " + " / ".join(f"Bo {c}ay,Rome" for c in "BCFGHJKLM"),
        "inf,1.5,2 / 1,2,3 / 4,5,6",
    ],
)
def test_first_row_that_could_be_either_is_refused(read_cells, text):
    with pytest.raises(AmbiguousInputError, match="--header or --no-header"):
        read_cells(join_lines(text))


@pytest.mark.parametrize(
    "text",
    [
        "name,city / Ann Lee,Paris / Bob Ray,London",
        "text,label / great film,pos / awful,neg",
        "question,answer / What is it?,A bird / Where?,Here",
        "Bird,Island / Puffin,Skomer / Gannet,Bass Rock",
        "Vogel,Insel / Amsel,Rügen / Drossel,Sylt",
        "Pájaro,Isla / Mirlo,Mallorca / Gaviota,Ibiza",
        "鳥,島 / すずめ,佐渡 / からす,淡路",
        "english,french / dog,chien / cat,chat",
        "from,to / ann,bob / bob,cy",
        "Drug,Contraindication / Aspirin,Ulcer / Insulin,Hypoglycaemia",
        "Dish,Cuisine,Main ingredient / Pizza,Italian,Flour / Sushi,Japanese,Rice",
        "Job Title,Home Town / Sales Rep,New York / Head Chef,San Jose",
    ],
)
def test_text_table_with_an_ordinary_header_needs_no_option(read_cells, text):
    header, *rows = (line.split(",") for line in text.split(" / "))
    columns = map(list, zip(*rows, strict=True))
    assert read_cells(join_lines(text)) == dict(zip(header, columns, strict=True))


def test_text_rows_above_a_row_of_heading_words_are_not_skipped_on_a_guess(read_cells):
    text = join_lines("Sleutel,Waarde / id,int / name,text / size,float")
    with pytest.raises(AmbiguousInputError, match="--skip-rows"):
        read_cells(text)
    assert read_cells(text, skip_rows=0, header=True)["Sleutel"] == ["id", "name", "size"]


def test_header_guessed_from_cell_shapes_is_stated(read_content):
    (note,) = read_content(join_lines("vogel,insel / Adelie,Dream / Gentoo,Biscoe")).notes
    assert note.startswith("took line 1 for the header")


def test_text_table_without_evidence_is_refused(read_cells):
    text = join_lines("Lintu,Saari / Adelie,Dream / Gentoo,Biscoe")
    with pytest.raises(AmbiguousInputError, match=r"line 1.*--header or --no-header") as caught:
        read_cells(text)
    assert (caught.value.option, caught.value.choices) == ("header", (True, False))
    assert list(read_cells(text, header=True)) == ["Lintu", "Saari"]
    assert list(read_cells(text, expected=("saari",))) == ["Lintu", "Saari"]
    assert read_cells(text, header=False)["column1"][0] == "Lintu"


def test_several_plausible_headers_are_refused_until_rows_are_skipped(read_cells):
    text = join_lines("Census,north,spring / Ann,Bob,Cy / kin,zinc,lead / A,1,2 / B,3,4 / C,5,6")
    with pytest.raises(AmbiguousInputError, match=r"lines 1, 2, 3.*--skip-rows") as caught:
        read_cells(text)
    assert (caught.value.option, caught.value.choices) == ("skip_rows", (0, 1, 2))
    expected = {"kin": list("ABC"), "zinc": list("135"), "lead": list("246")}
    assert read_cells(text, skip_rows=2) == expected
    assert read_cells(text, expected=("zinc",)) == expected
