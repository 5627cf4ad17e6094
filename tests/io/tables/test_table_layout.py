import csv
import gzip
import io
import subprocess
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from steadyforest.io.tables import source as limits
from steadyforest.io.tables.options import find_column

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
    "utf-16": (CLEAN.encode("utf-16"), "read as UTF-16"),
    "windows": (CLEAN.encode("cp1252"), "read as windows-1252: 'Zürich', 'São'.*--encoding"),
    "units": (HEAD + ",years,EUR,\n" + BODY, "units or further names above row 3.*--data-row 2"),
    "one unit": (HEAD + "-,(years),-,-\n" + BODY, "units"),
    "no units": (HEAD + ",-,-,\n" + BODY, "units"),
    "descriptions and units": (HEAD + "Town,Age,Pay,Is it\n,y,€,\n" + BODY, "above row 4"),
    "rule": (HEAD + "----,---,------,-----\n" + BODY, "above row 3"),
    "legend": (CLEAN + "\nyes,Bought\nno,Did not\n", "legend or notes from row 7"),
    "legend of numbers": (CLEAN + ",,,\nCodes,,,\n1,,,yes\n0,,,no\n", "from row 7"),
    "legend with a heading": (CLEAN + "Legend:,,,\nyes,,,Bought\n", "from row 6"),
    "legend of columns": (CLEAN + "age,In years,,\nincome,In euros,,\n", "from row 6"),
    "total and legend": (CLEAN + "Total,155,5511.5,\n\nyes,Bought\nno,Did not\n", "from row 6"),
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
    notice = None if encoding == "utf-8" else "was read as"
    assert read(f"a,b\n{word},1\nx,2{end}".encode(encoding), notice)["a"][0] == word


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


@pytest.mark.parametrize("legend", [",,,yes=bought\n,,,no=left\n", "Oslo,,,cold\nZürich,,,dear\n"])
def test_a_legend_that_nothing_sets_apart_is_known_by_its_new_words(read, legend):
    assert len(read(HEAD + BODY * 10 + legend, "legend or notes from row 42")) == 40
    assert len(read(HEAD + BODY * 10 + "Oslo,,,yes\nBergen,,,\nBergen,,,\n")) == 43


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
    assert len(read(HEAD + ",-,-,\n" + BODY.replace(",,", ",-,"), "only dashes")) == 5


@pytest.mark.parametrize(
    ("text", "flag", "options"),
    [
        (HEAD + "name,years,1,class\n" + BODY, "--data-row 3", {"data_row": 3}),
        (CLEAN + "age,years,18,now\n", "--footer-rows 1", {"footer_rows": 1}),
        (
            CLEAN + "Made by us, in 2020, for you, and no one, else",
            "--footer-rows 1",
            {"footer_rows": 1},
        ),
    ],
)
def test_a_row_that_may_be_data_is_refused_with_the_flag_that_leaves_it_out(
    read, text, flag, options
):
    with pytest.raises(ValueError, match=flag):
        read(text)
    assert_frame_equal(read(text, **options), EXPECTED)


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("id,Heat,,label\n,min,max,\n", ["id", "Heat min", "Heat max", "label"]),
        ("id,Sales,Sales,label\n,2019,2020,\n", ["id", "Sales 2019", "Sales 2020", "label"]),
        (",Heat,Heat,Result\nid,min,max,label\n", ["id", "min", "max", "label"]),
    ],
)
def test_a_header_of_two_rows(read, head, names):
    frame = read(head + BODY, "left out|Left out")
    assert_frame_equal(frame, EXPECTED.set_axis(names, axis=1))


@pytest.mark.parametrize("head", ["id,2020-01,2020-02", "id,09:00,10:00", "id,2020-01-31,Q1 2021"])
def test_dates_and_times_above_numbers_are_names(read, head):
    assert list(read(f"{head}\na,1.5,8\nb,2.5,3\n")) == head.split(",")


def test_columns_that_are_lined_up_with_spaces(read):
    rows = " 0.006  18.00   2.31  0\n 0.027   0.00  17.07  1\n11.5     ?      7     0  \n"
    values = [[0.006, 18, 2.31, 0], [0.027, 0, 17.07, 1], [11.5, -1, 7, 0]]
    assert read(rows, "looks like data").fillna(-1).to_numpy().tolist() == values
    assert read("a b c d\n" + rows.replace(".", ",")).fillna(-1).to_numpy().tolist() == values
    named = read(rows.replace("\n", '\t"a b"\n'), header_row=0)
    assert named.iloc[0].tolist() == [*values[0], "a b"]
    assert read('"a" "b"\n1 "x\ty"\n2 "\t"\n3 "z\t"\n')["a"].tolist() == [1, 2, 3]
    assert read("a b c\n1  3\n4 5 6\n 8 9\n").isna().sum().tolist() == [1, 1, 0]
    with pytest.raises(ValueError, match="Row 5 has 3 cells for 4 columns"):
        read("a b c d\n" + rows + " 0.5            7     0\n")


@pytest.mark.parametrize(
    "text",
    [
        "when\n25 March 2024\n26 March 2024\n",
        "amount\n1 234\n2 345\n",
        "full name\tx\nAda Lovelace\t1\nAlan Turing\t2\n",
        "x, y\n1, 2\n3, 4\n",
        "start time,x\n2024-01-01 10:00,5\n2024-01-02 11:00,6\n",
    ],
)
def test_spaces_within_cells_part_nothing(read, text):
    assert read(text).shape == (2, 1 + ("x" in text))


@pytest.mark.parametrize("gap", [" ", "\t", ",", ";"])
def test_files_that_r_writes(read, gap):
    lines = ['"x"~"land"~"ok"', '"1"~1.5~"NA"~TRUE', '"2"~NA~NA~NA', '"3"~2~"Costa Rica"~FALSE']
    text = "\n".join(lines).replace("~", gap)
    frame = read(text, "left out as row names: '1', '2', '3'")
    assert frame.astype(object).fillna("").to_dict("list") == {
        "x": [1.5, "", 2],
        "land": ["NA", "", "Costa Rica"],
        "ok": ["TRUE", "", "FALSE"],
    }
    assert_frame_equal(read(f'""{gap}{text}', "no name").iloc[:, 1:], frame)
    assert read(text, types={"row_names": "text"})["row_names"].tolist() == ["1", "2", "3"]


@pytest.mark.parametrize("top", ["# x y z", "# made by me\n#x  y z", '# a "b" c\nx y z'])
def test_comments_above_columns_that_are_lined_up(read, top):
    frame = read(f"{top}\n1 2  3\n4 5  6\n7 8  9\n", "starts in row 2" if "\n" in top else None)
    assert frame.to_dict("list") == {"x": [1, 4, 7], "y": [2, 5, 8], "z": [3, 6, 9]}


def test_doubled_tabs_are_refused_with_the_flag_that_helps(read):
    text = "a\tb\n1\t2\n3\t\t4\n5\t6\n"
    with pytest.raises(ValueError, match="--separator 'spaces'"):
        read(text)
    assert read(text, separator="spaces")["b"].tolist() == [2, 4, 6]


def test_a_second_header_above_text_is_left_out_except_for_a_model(read):
    text = "q1,q2\nDo you agree?,Which colour?\n" + "yes,red\nno,blue\n" * 20
    assert len(read(text, "further names above row 3")) == 40
    assert len(read(text, columns=["q1", "q2"])) == 41
    roles = "x,z,y\nreal,real,discrete\n,,class\n" + "1,3,red\n2,4,blue\n" * 20
    assert len(read(roles, "above row 4")) == 40


def test_r_escapes_a_quote_with_a_backslash(read):
    assert read('"x" "y"\n1 "a \\"b\\" c"\n2 "d"\n')["y"].tolist() == ['a "b" c', "d"]


def test_a_bare_na_is_a_value_among_bare_text_and_to_a_model_that_learned_it(read):
    assert read('"x","land"\n1,NA\n2,"a, b"\n3,US\n')["land"][0] == "NA"
    assert read('"x","land"\n1,NA\n2,"US"\n', types={"land": ["NA", "US"]})["land"][0] == "NA"


@pytest.mark.parametrize("encoding", ["windows-1250", "utf-16-le", "iso-8859-2", "utf-32"])
def test_an_encoding_can_be_named(read, encoding):
    assert read("a,b\nŁódź,1\n".encode(encoding), encoding=encoding)["a"][0] == "Łódź"


def test_a_wrong_encoding_is_told_of(read):
    read("a,b\nŁódź,1\n".encode("cp1250"), "not UTF-8.*'£ódŸ'.*--encoding 'windows-1250'")
    with pytest.raises(ValueError, match="--encoding"):
        read("a,b\nPoť,1\n".encode("cp1250"))
    with pytest.raises(ValueError, match="Line 2 is not in utf-8"):
        read("a,b\nPoť,1\n".encode("cp1250"), encoding="utf-8")
    for name in ("klingon", "base64"):
        with pytest.raises(ValueError, match="encoding must be"):
            read(CLEAN, encoding=name)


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
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "gzip file is damaged"),
        (CLEAN.replace("Oslo", "Oslo\0").encode(), "Line 3 has a NUL"),
        (b'[\n {"a": 1, "b": 2},\n {"a": 3, "b": 4}\n]', "JSON, HTML or XML"),
        (b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "JSON, HTML or XML"),
        (b"<html>\n<table><tr><td>1,5</td></tr></table>", "JSON, HTML or XML"),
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


def test_a_long_cell_is_read_and_the_csv_modules_limit_is_kept(read):
    limit = csv.field_size_limit()
    cell = "x" * (limit + 1)
    table = read(f'a,b\n1,"{cell}\ny"\n2,z\n3,z\n4,{cell},\n')
    assert table["b"].tolist() == [f"{cell}\ny", "z", "z", cell]
    assert csv.field_size_limit() == limit
