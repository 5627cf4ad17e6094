import gzip
import io
import subprocess
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from steadyforest.tables import limits
from steadyforest.tables.names import find_column

HEAD = "city,age,income,label\n"
BODY = "Zürich,31,1200.5,yes\nOslo,45,3400.25,no\nSão Paulo,27,,yes\nOslo,52,910.75,no\n"
CLEAN = HEAD + BODY
EXPECTED = pd.DataFrame(
    {
        "city": pd.Categorical(["Zürich", "Oslo", "São Paulo", "Oslo"]),
        "age": [31, 45, 27, 52],
        "income": [1200.5, 3400.25, None, 910.75],
        "label": pd.Categorical(["yes", "no", "yes", "no"]),
    }
)
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "stated separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "padded": CLEAN.replace(",", " ,  "),
    "padded quotes": CLEAN.replace(",yes", ', "yes"'),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows": HEAD + ",,,\n" + BODY + ",,,\n , ,,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after rows": HEAD + BODY.replace("\n", ",\n"),
    "separator after header": HEAD.replace("\n", ",\n") + BODY,
}
SURROUNDINGS = {
    "title": ("Survey\n\n" + CLEAN, "starts in row 3"),
    "padded titles": ("Survey,,,\nMade,2024-01-05,by me,\n" + CLEAN, "starts in row 3"),
    "groups": ("Who,,Money,Result\n" + CLEAN, "starts in row 2"),
    "comment": ("# one, two, three, four\n" + CLEAN, "starts in row 2"),
    "total": (CLEAN + "Total,155,5511.5,\n", "from row 6"),
    "unlabelled total": (CLEAN + ",155,5511.5,\n", "from row 6"),
    "total, mean and note": (CLEAN + "Sum,155,,\nMean,38.8,,\n\nSource: us\n", "from row 6"),
    "fences": ("```\n" + CLEAN + "```\n", "from row 7"),
    "note": (CLEAN + "Four rows exported\n", "from row 6"),
    "joined files": (CLEAN.replace("São", HEAD + "São"), "repeat the header: 4"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_clean_table_without_a_notice(read, form):
    assert_frame_equal(read(FORMS[form]), EXPECTED)


@pytest.mark.parametrize("form", SURROUNDINGS)
def test_what_surrounds_the_table_is_left_out_with_a_notice(read, form):
    assert_frame_equal(read(*SURROUNDINGS[form]), EXPECTED)


@pytest.mark.parametrize("word", ["é", "Größe", "€5 off", "naïve café", "Œuvre", "a\u2019s", "ÅÄÖ"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_short_files_are_decoded_right(read, word, encoding, end):
    assert read(f"a,b\n{word},1\nx,2{end}".encode(encoding))["a"][0] == word


@pytest.mark.parametrize(
    ("row", "notice"),
    [
        ("Total,40,700.5,yes", "was kept"),
        ("Total,155,700.5,yes", "was kept"),
        ("Bergen,155,5511.5,no", None),
        ("Bergen,,,", None),
        ("New York,,,", "was kept"),
        (",155,,", None),
        (",,,no", None),
    ],
)
def test_real_last_rows_are_kept(read, row, notice):
    assert len(read(CLEAN + row, notice)) == 5


def test_sparse_first_rows_are_data(read):
    assert len(read(HEAD + "Bergen,,,\n" + BODY)) == 5
    assert len(read(HEAD + "\nBergen,n/a,n/a,no\n" + BODY)) == 5


def test_footer_and_header_can_be_stated(read):
    assert len(read(CLEAN + "Total,155,5511.5,\n", footer_rows=0)) == 5
    assert_frame_equal(read("a,b,c,d\n" + CLEAN + "x,y,z,w", header_row=2, footer_rows=1), EXPECTED)
    assert read("a,b\nc,d\n", header_row=0).shape == (2, 2)


@pytest.mark.parametrize("text", [BODY, "1,5,0\n2,7,1\n", "a,x\nb,y\na,y\n", "1,5;2,5\n3,5;4,5\n"])
def test_a_file_without_header_keeps_its_first_row(read, text):
    frame = read(text, "looks like data.*--header-row 1")
    assert len(frame) == text.count("\n")
    assert frame.columns[0] == "column_1"


@pytest.mark.parametrize("head", ["country,2019,2020", "0,1,2"])
def test_a_header_of_numbers_is_taken_with_a_notice(read, head):
    assert list(read(f"{head}\n7,1.5,8\n9,2.5,3\n", "taken as the header")) == head.split(",")


def test_names_are_made_distinct(read):
    assert list(read("a,a,a_2,a\n1,2,3,4\n", "share a name")) == ["a", "a_3", "a_2", "a_4"]
    assert list(read(",x\n0,5\n1,6\n", "no name")) == ["column_1", "x"]


def test_a_named_empty_column_is_kept(read):
    assert read("a,b\n1,\n2,\n")["b"].isna().all()


def test_one_column(read):
    assert read("note\nred\nblue, or so\ngreen\npink\nteal\n", header_row=1).shape == (5, 1)


def test_one_column_with_decimal_commas(read):
    assert read("x\n1,5\n2,5\n", "one number each")["x"].tolist() == [1.5, 2.5]
    assert read("x\n1,5\n2,5\n", decimal=",")["x"].tolist() == [1.5, 2.5]
    assert read("x\n1,5\n2,5\n", separator=";")["x"].tolist() == [1.5, 2.5]
    assert read("x\n1.200,5\n2\nNA\n3,25\n")["x"].fillna(0).tolist() == [1200.5, 2, 0, 3.25]
    assert read("x\n1,200.5\n2,000\n7\n")["x"].tolist() == [1200.5, 2000, 7]
    assert read("1,5\n2\n3,5\n", header_row=0)["column_1"].tolist() == [1.5, 2, 3.5]


def test_two_columns_of_whole_numbers_stay_two(read):
    assert read("x,y\n1,5\n2,5\n").shape == (2, 2)
    assert read("1,5\n2,5\n", "split at the comma", header_row=0).shape == (2, 2)
    assert read("Title\n1,5\n2,5\n", "looks like data", separator=",").shape == (2, 2)


def test_text_alone_gets_a_notice_unless_its_header_stands_out(read):
    people = "Ada,London\nKurt,Brno\nEmmy,Erlangen\nAlan,London\nJohn,Budapest\n"
    assert len(read(people[11:], "nothing sets it apart.*--header-row 0")) == 3
    assert len(read(people, header_row=0)) == 5
    assert len(read("colour,size\n" + "red,small\nblue,large\n" * 20)) == 40


def test_a_row_of_dashes_under_the_header_is_kept_with_a_notice(read):
    frame = read(HEAD + "-,-,-,-\n" + BODY, "Row 2 has only dashes")
    assert frame["age"].isna().tolist() == [True] + 4 * [False]


def test_a_row_of_units_is_refused_with_its_row(read):
    with pytest.raises(ValueError, match="'years' in row 2"):
        read(HEAD + ",years,EUR,\n" + BODY)


def grouped(first="Subtotal,76,4600.75,", second="Subtotal,79,910.75,"):
    rows = BODY.splitlines()
    return "\n".join([HEAD.strip(), *rows[:2], first, *rows[2:], second, ""])


@pytest.mark.parametrize(
    "text",
    [
        grouped(),
        grouped() + "Grand Total,155,5511.5,\n\nSource: us\n",
        grouped("North Total,76,4600.75,", "South Total,79,910.75,"),
        grouped(",76,,Total", ",79,,Total"),
        grouped(",Sum,4600.75,", ""),
        grouped().replace(",", ";").replace(".", ","),
    ],
)
def test_subtotals_are_left_out_with_a_notice(read, text):
    assert_frame_equal(read(text, "Left out the rows of subtotals .*: 4"), EXPECTED)


def test_subtotals_can_be_kept(read):
    assert len(read(grouped(), footer_rows=0)) == 6
    assert len(read(grouped(), "kept so that the rows line up", keep_empty_rows=True)) == 6
    assert_frame_equal(read(grouped() + "x,,,\n", "subtotals", footer_rows=1), EXPECTED)


def test_rows_that_are_only_called_total_are_kept(read):
    assert len(read(grouped("Total,40,700.5,yes", ""))) == 5
    assert len(read(grouped("Subtotal,40,700.5,", ""), "may be subtotals: 4")) == 5


def test_columns_can_be_dropped_whatever_they_hold(read):
    text = CLEAN.replace("45", "4 or 5")
    assert_frame_equal(read(text, drop=["AGE, city"]), EXPECTED[["income", "label"]])
    assert list(read('"a,b",a,b\n1,2,3\n', drop="a,b")) == ["a", "b"]
    with pytest.raises(ValueError, match="nearest are 'age'"):
        read(CLEAN, drop=["aeg"])
    with pytest.raises(ValueError, match="cannot be dropped"):
        read(CLEAN, drop=["age"], columns=["age"])


def test_quoted_line_ends_far_into_a_large_file(read):
    frame = read("a,b\n" + "1,x\n" * 20_000 + '2,"y\nz"\n' * 150_000)
    assert frame["b"].value_counts().to_dict() == {"x": 20_000, "y\nz": 150_000}


def test_the_table_can_be_changed(read):
    frame = read("a,b,c\n1.5,2024-01-02,7\n2.5,2024-01-03,8\n")
    frame.iloc[0] = frame.iloc[1]
    assert frame.nunique().tolist() == [1, 1, 1]


def test_uneven_rows(read):
    with pytest.raises(ValueError, match="Row 6 has 5 cells"):
        read(CLEAN + "Oslo, Norway,1,2,no\n")
    with pytest.raises(ValueError, match="Row 2 has 3 cells"):
        read("a,b\nr1,1,2\nr2,3,4\n")
    assert read(CLEAN + "Oslo,3", "fewer than 4 cells: 6")["age"].tolist()[-1] == 3


def test_quotes(read):
    assert read('a,b\n1,"x\n""y"", z"\n2,5" nail\n')["b"].tolist() == ['x\n"y", z', '5" nail']
    for text in ('a,b\n1,x\n2,"y\n3,z\n', 'a,b\n1,x\n2,"y\n3,"z"\n4,w\n', 'a,b\n1,x\n2,"y'):
        with pytest.raises(ValueError, match="Row 3 has a quote"):
            read(text)


def test_empty_rows_can_be_kept(read):
    frame = read("a,b\n1,x\n,\n\n2,y\n,\n", "kept as missing values: 3, 6", keep_empty_rows=True)
    assert frame["a"].fillna(0).tolist() == [1, 0, 2, 0]
    assert len(read("a,b\n1,x\n,\n,\n", keep_empty_rows=True)) == 1
    assert len(read('a\n1\n\n2\n""\n\n', "kept", keep_empty_rows=True)) == 4
    assert len(read("a,b\n,x\n2,y\n", columns=["a"])) == 2


def test_a_header_alone_is_a_table_without_rows(read):
    frame = read(HEAD, types={"age": "number", "city": ["Oslo"], "label": "date"})
    assert frame.shape == (0, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n \n,,\n", "empty"),
        (bytes(range(256)), "neither"),
        (gzip.compress(CLEAN.encode())[:-20], "gzip file is damaged"),
        (b"PK\x03\x04 and no more", "no xlsx"),
        (b"PAR1\x15 and no more", "Parquet file is damaged"),
    ],
)
def test_unreadable_files_are_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_limits(read, monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 1_000_000)
    with pytest.raises(ValueError, match="quarter of this machine"):
        read(gzip.compress(b"0\n" * 200_000) + gzip.compress(b"0\n"))
    with pytest.raises(ValueError, match="Use fewer rows or columns"):
        read("a,b\n" + "1,2\n" * 300 + "," * 1000)
    header = "".join(f"@attribute a{i} real\n" for i in range(300))
    with pytest.raises(ValueError, match="Use fewer rows or columns"):
        read(f"@relation r\n{header}@data\n" + "{}\n" * 300)
    monkeypatch.setattr(limits, "MAX_COLUMNS", 3)
    with pytest.raises(ValueError, match="4 columns, and the limit is 3"):
        read(CLEAN)


def test_standard_input(monkeypatch):
    from steadyforest import read_table

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert_frame_equal(read_table("-"), EXPECTED)


def test_reading_imports_nothing_heavy(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,x\n")
    code = (
        "import sys, steadyforest; steadyforest.read_table(sys.argv[1]);"
        "assert not {'sklearn', 'numba', 'scipy', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "t.csv"], check=True)


def test_find_column():
    frame = pd.DataFrame(columns=["Income", "age", "AGE", 7])
    assert [find_column(frame, name) for name in (" income", "AGE", "7")] == ["Income", "AGE", 7]
    with pytest.raises(ValueError, match="nearest are 'Income'"):
        find_column(frame, "incme")
    with pytest.raises(ValueError, match="any of 'age', 'AGE'"):
        find_column(frame, "Age")
