import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


@pytest.fixture
def column(read):
    def column(cells, notice=None, separator=";", **options):
        text = "".join(f'k{i}{separator}"{cell}"\n' for i, cell in enumerate(["x", *cells]))
        return read(text, notice, header_row=1, **options)["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,000", "7"], [1234.5, 1000, 7]),
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["1.234.567", "1.000"], [1234567, 1000]),
        (["1 234,5", "1\u00a0000", "1'000"], [1234.5, 1000, 1000]),
        (["12,34,567", "1"], [1234567, 1]),
        (["12.3%", "-5 %", "0", "1e1%"], [0.123, -0.05, 0, 0.1]),
        (["$1,200.50", "-$3", "$-4", "($5.25)", "6"], [1200.5, -3, -4, -5.25, 6]),
        (["1,5 €", "\u22122 €", "3,25-"], [1.5, -2, -3.25]),
        (["+1", "1e3", "2.5E-2", ".5", "-inf"], [1, 1000, 0.025, 0.5, -np.inf]),
        (["1", "NA", "n/a", "?", "-", "NULL", "None", "#N/A", ".", " "], [1] + [np.nan] * 9),
        (["41", "", " ", "\xa0", "\t", "\u200b"], [41] + [np.nan] * 5),
        (["$1,618.50", "$-", " $ -   ", "($2.00)"], [1618.5, 0, 0, -2]),
        (["1.618,50 €", "- €"], [1618.5, 0]),
        (["10.1960", "12.2024"], [10.196, 12.2024]),
        (["01.1960", "01.5000"], [1.196, 1.5]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_numbers(column, cells, values):
    np.testing.assert_array_equal(column(cells), values, strict=True)


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_mark_that_could_be_either_is_settled_or_refused(read, column, cell, point, comma):
    with pytest.raises(ValueError, match=r"row 2.*--decimal ',' \(decimal=','\)"):
        column([cell, "5"])
    assert column([cell, "5"], decimal=".")[0] == point
    assert column([cell, "5"], decimal=",")[0] == comma
    assert read(f"x;y\n{cell};0.5\n")["x"][0] == point
    assert read(f"x;y\n{cell};0,5\n")["x"][0] == comma


def test_commas_between_cells_imply_decimal_points(column):
    assert column(["1.234", "5"], separator=",")[0] == 1.234
    assert column(["1,234", "5"], "mark thousands", separator=",")[0] == 1234


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "oops", "4"], "'oops' in row 4, which is not a number.*--missing.*--types"),
        (["0x1F", "2", "3", "4"], "'0x1F' in row 2"),
        ([*range(30), *["unknown"] * 40], "40 such cells"),
        (["1.5", "2,5", "3.5"], "'2,5' in row 3.*decimal mark"),
        (["5%", "6%", "7"], "another unit"),
        (["$5", "€6"], "another unit"),
        (["2024-01-05", "2024-02-30"], "row 3, which is not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4, which is not a date"),
        (["01/02/2024", "03/04/2024"], "--day-first"),
    ],
)
def test_doubtful_cells_are_refused_with_their_row(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells)


def test_a_stray_word_can_be_settled(column):
    cells = ["1", "2", "oops", "-999"]
    assert column(cells, missing=["oops", "-999"]).isna().tolist() == [False, False, True, True]
    assert column(cells, types={"X": "category"}).tolist() == cells


@pytest.mark.parametrize(
    ("cells", "notice"),
    [
        (["NA", "None", "red", "Red"], "spell them alike"),
        (["007", "7", "A1"], "read as categories"),
        (["007", "7", "8"], "leading zeros"),
        (["2", "4", "more"] * 3, "read as categories"),
        (["1.2.10", "1.3.11"], None),
        (["2009-10", "2010-11", "2011-12"], None),
        (["2010-01", "2010-37", "2011-02"], None),
        (["3:1", "0:2"], None),
        (["12345678901234567890123", "12345678901234567890124"], "too long"),
        ([f"{i} kg" for i in range(30)], "unit"),
        *(
            ([form.format(i) for i in range(1, 30)], "For dates or times")
            for form in ("{}. März 2024", "{} de mayo de 2024", "2024-01-{} 10:00 IST", "PT{}M")
        ),
    ],
)
def test_text_stays_text(column, cells, notice):
    found = column(cells, notice)
    assert found.dtype == "category"
    assert found.tolist() == cells


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25",
        "2024/3/25",
        "25/03/2024",
        "3/25/2024",
        "25.03.2024",
        "25-Mar-2024",
        "25 March 2024",
        "25MAR2024",
        "Mar 25, 2024",
        "Monday, March 25th, 2024",
        "2024-03-25T00:00:00Z",
        "2024-03-25 02:00+02:00",
        "3/25/2024 12:00 AM",
        "24/03/2024 23:00:00.000 -0100",
        "Mon Mar 25 01:00:00 CET 2024",
        "25MAR2024:00:00:00",
        "20240325T000000Z",
        "24.03.2024 24.00",
        "25. 3. 2024",
        "2024年3月25日",
        "2024-03-25 05:30 GMT+05:30",
        "2024-W13",
    ],
)
def test_dates(column, cell):
    expected = np.array(["2024-03-25", "NaT"], "datetime64[us]")
    np.testing.assert_array_equal(column([cell, "n/a"]), expected, strict=True)


@pytest.mark.parametrize(
    "cell",
    [
        *("1960-04", "1960/04", "1960M04", "4/1960", "04.1960"),
        *("Apr 1960", "1960-Apr", "1960Q2", "Q2 1960"),
    ],
)
def test_a_month_or_a_quarter_is_its_first_day(column, cell):
    assert column([cell, " "]).tolist() == [pd.Timestamp("1960-04-01"), pd.NaT]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["9:05", "23:59"], [32700, 86340]),
        (["1:05.5", "23:59:59.5"], [65.5, 86399.5]),
        (["12:30 AM", "3:05:10 p.m."], [1800, 54310]),
        (["12am", "9:30am", "5 PM"], [0, 34200, 61200]),
        (["18.00.00", "01.02.03"], [64800, 3723]),
        (["36:00:00", "-0:30:00"], [129600, -1800]),
        (["1 days 02:00:00", "-1 day, 23:00:00", "2 days"], [93600, -3600, 172800]),
    ],
)
def test_times_of_day_and_durations(column, cells, seconds):
    np.testing.assert_equal(column([*cells, "?"]).dt.total_seconds().tolist(), [*seconds, np.nan])


def test_a_time_that_may_lack_its_hours_draws_a_notice(column):
    column(["1:01:10", "59:30"], "'59:30' in row 3, which was read as hours and minutes")


def test_durations_can_be_read_as_seconds(column):
    assert column(["0:01:30"], "as seconds", types={"x": "number"}).tolist() == [90]


def test_zones_are_noted_and_a_date_without_one_is_told_of(read):
    assert read("a,b\n2024-01-01T00:00Z,2024-01-01\n").attrs == {"zones": {"a": "UTC"}}
    read("a\n2024-01-01T00:00Z\n2024-01-01T00:00\n", "row 3, without the time zone")


@pytest.mark.parametrize(
    ("marker", "others"),
    [
        (-200, range(41)),
        (-200, range(600, 2000, 30)),
        (-999, range(0, 10**5, 3000)),
        (99, [1, 2, 3]),
    ],
)
def test_a_number_that_seems_to_mean_missing_draws_a_notice(column, marker, others):
    cells = [*others, marker, f"{marker},0", f"{marker},00"]
    column(cells, f"number {marker} recurs.*--missing '{marker}'")
    assert column(cells, missing=marker).isna().tolist() == [False] * len(others) + [True] * 3


@pytest.mark.parametrize("cells", [[-1, 0, 1], [-1, 1], [0, 50, 60], range(-9, 10), range(100)])
def test_ordinary_extremes_draw_none(column, cells):
    assert len(column([*cells] * 5)) == 5 * len(cells)


def test_spellings_that_look_the_same_are_one_category(column):
    cells = ["North\xa0East", "North East", "e\u0301", "\xe9", "a\xa0b"]
    expected = ["North East", "North East", "\xe9", "\xe9", "a\xa0b"]
    assert column(cells, "look the same").tolist() == expected
    assert column(cells[::2], types={"x": ["North East", "\xe9", "a b"]}).tolist()[2] == "a b"


def test_the_order_of_day_and_month(read, column):
    assert column(["01/02/2024"], day_first=True)[0] == pd.Timestamp("2024-02-01")
    assert column(["01/02/2024"], day_first=False)[0] == pd.Timestamp("2024-01-02")
    assert column(["01/02/24", "13/02/99"], "two digits").dt.year.tolist() == [2024, 1999]
    assert read("a,b\n01/02/2024,13/02/2024\n")["a"][0] == pd.Timestamp("2024-02-01")
    assert column(["20240201"], types={"x": "date"})[0] == pd.Timestamp("2024-02-01")


def test_reading_by_a_schema(read):
    text = "extra,ID,Code,size\n1, 0010 ,007,1.5\n2,1.50,7,2\n3,NA,7,\noops,,8,3\n"
    types = {"size": "number", "code": "category", "ID": "text"}
    frame = read(text, types=types, columns=list(types))
    assert list(frame) == ["size", "code", "ID"]
    assert frame["code"].tolist() == ["007", "7", "7", "8"]
    assert frame["ID"].fillna("").tolist() == [" 0010 ", "1.50", "NA", ""]
    with pytest.raises(ValueError, match=r"no column 'sise'.*'size'"):
        read(text, columns=["sise"])
    with pytest.raises(ValueError, match="'oops' in row 5"):
        read(text, types={"extra": "number"})


@pytest.mark.parametrize(
    ("levels", "cells", "values"),
    [
        (["007", "7", "A1"], ["007", "7", "07", "7.0"], ["007", "7", "07", "7"]),
        ([1, 2], ["1", "2.0", "02", "3", "NA"], [1, 2, 2, "3", None]),
        (np.array([0.1, 2.0]), ["0.10", "2", "0,1"], [0.1, 2.0, 0.1]),
        ([False, True], ["TRUE", "false", "1"], [True, False, True]),
        (["TRUE", "red", "Red"], ["True", "Red", "RED", "NA"], ["TRUE", "Red", "RED", "NA"]),
    ],
)
def test_cells_become_the_levels_they_spell(column, levels, cells, values):
    found = column(cells, types={"x": levels})
    assert [None if pd.isna(value) else value for value in found] == values


@pytest.mark.parametrize(
    "options", [{"decimal": "x"}, {"separator": "ab"}, {"header_row": -1}, {"types": {"a": "int"}}]
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(ValueError, match="must be"):
        read("a\n1\n", **options)


def test_a_long_column_keeps_its_order_and_reports_a_late_stray(read):
    text = "x\n" + "".join(f"{i}\n" for i in range(150_000))
    np.testing.assert_array_equal(read(text)["x"], np.arange(150_000))
    with pytest.raises(ValueError, match="'oops' in row 150002"):
        read(text + "oops\n")


def test_a_long_table_gives_its_values_warnings_and_first_error_in_column_order(tmp_path):
    path, names = tmp_path / "long.csv", list("abcdef")
    rows = [",".join(f"{(i + j) % 90:03}" for j in range(6)) for i in range(60_000)]
    path.write_text("\n".join([",".join(names), *rows]))
    with pytest.warns(sf.TableWarning) as caught:
        table = sf.read_table(path)
    assert [str(warning.message).split("'")[1] for warning in caught] == names
    assert {warning.filename for warning in caught} == {__file__}
    assert (table.to_numpy() == np.add.outer(np.arange(60_000), np.arange(6)) % 90).all()

    rows[30_000] = "1,2,oops,4,oops,6"
    path.write_text("\n".join([",".join(names), *rows]))
    with pytest.warns(sf.TableWarning), pytest.raises(ValueError, match="'c' has 'oops' in row"):
        sf.read_table(path)
