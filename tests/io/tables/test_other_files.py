"""Files from other programs, and spellings that were once misread."""

import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore::steadyforest.TableWarning")
ROWS = "".join(f"{1990 + k}  {k}.5  {3 * k % 7}  {k * k}\n" for k in range(12))


@pytest.fixture
def read(tmp_path):
    def run(content, name="t", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sf.read_table(tmp_path / name, **options)

    return run


def test_a_point_marks_thousands_beside_decimal_commas(read):
    table = read('close,volume,change\n"141.264","8,73M","0,24%"\n"140.927","950,5K","-1,10%"\n')
    assert table.to_numpy().tolist() == [[141264, 8730000, 0.0024], [140927, 950500, -0.011]]
    with pytest.raises(ValueError, match="--decimal"):
        read('size,answers\n1.264,"1,2"\n1.927,"3,4"\n')


def test_abbreviations_are_numbers_and_codes_are_not(read):
    table = read("views,flat\n1.5K,3B\n950,4B\n,12\n2M,7\n")
    np.testing.assert_array_equal(table["views"], [1500, 950, np.nan, 2e6])
    assert table["flat"].tolist() == ["3B", "4B", "12", "7"]
    codes = [*(f"{k:02}" for k in range(1, 60)), "2A", "2B"]
    assert read("area,n\n" + "".join(f"{it},1\n" for it in codes))["area"].tolist() == codes


@pytest.mark.parametrize(
    "above",
    [
        "These levels were read at the gauge by the bridge\nyear level rain flow\n",
        "Levels at the bridge.\nyear level rain flow\n",
        "Read in 1990 by the water board.\nSee the notes\n\nyear level rain flow\n",
        "# year level rain flow\n",
    ],
)
def test_sentences_above_lined_up_columns_are_no_header(read, above):
    assert read(above + ROWS).equals(read("year level rain flow\n" + ROWS))


def test_a_comment_of_three_words_does_not_name_four_columns(read):
    assert read("#  level of water\n" + ROWS.replace("19", "7")).columns[1] == "column_2"


def test_dates_of_forms_stata_and_old_times(read, tmp_path):
    table = read(
        "sent,month\n2020/05/12 6:07:50 PM GMT+5:30,2020m1\n2020/05/13 9:00:00 AM "
        "GMT+5:30,2020m11\n"
    )
    assert table.iloc[0].tolist() == [pd.Timestamp("2020-05-12 12:37:50"), pd.Timestamp("2020-01")]
    book, days = openpyxl.Workbook(), [datetime.date(1850, 3, 4), datetime.date(1950, 1, 1)]
    for row in [("day", "at"), *((day, datetime.time(6, 30)) for day in days)]:
        book.active.append(row)
    book.save(tmp_path / "old.xlsx")
    table = sf.read_table(tmp_path / "old.xlsx")
    assert table["day"].dt.date.tolist() == days
    assert table["at"][0] == pd.Timedelta("06:30:00")


def test_statistics_packages_keep_labels_and_declared_gaps(tmp_path):
    frame = pd.DataFrame({"sex": [1.0, 2, 1], "age": [0.0, 41.5, 99], "town": ["Bø", "", "Ås"]})
    labels, path = {"sex": {1: "woman", 2: "man"}}, tmp_path / "t"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"age": [99]})
    tables = [sf.read_table(path)]
    frame["age"] = frame["age"].replace(99, np.nan)
    frame.to_stata(path, write_index=False, value_labels=labels, version=118)
    tables.append(sf.read_table(path))
    frame["sex"] = frame["sex"].map(labels["sex"])
    pyreadstat.write_xport(frame, path)
    tables.append(sf.read_table(path))
    frame.replace("", None).to_feather(path)
    for table in [*tables, sf.read_table(path)]:
        assert table.to_csv(index=False).split() == [
            "sex,age,town",
            "woman,0.0,Bø",
            "man,41.5,",
            "woman,,Ås",
        ]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="Feather file could not be read"):
        sf.read_table(path)


def test_libsvm_zip_and_r(read, tmp_path):
    table = read("+1 1:0.5 3:2\n-1 2:1\n", columns=["x1", "x3", "x4", "target"])
    assert table.to_numpy().tolist() == [[0.5, 2, 0, 1], [0, 0, 0, -1]]
    with zipfile.ZipFile(tmp_path / "z", "w") as archive:
        archive.writestr("data/t.csv", "a,b\n1,2\n")
        archive.writestr("__MACOSX/data/._t.csv", "")
    assert sf.read_table(tmp_path / "z").to_dict("list") == {"a": [1], "b": [2]}
    with pytest.raises(ValueError, match=r"write.csv\(readRDS\("):
        read(gzip.compress(b"X\n\0\0\0\3\0\4"))


def test_categories_that_differ_only_in_case_draw_a_notice(read):
    with pytest.warns(sf.TableWarning, match="both 'BONN' and 'Bonn'"):
        assert read("town,n\nBonn,1\nBONN,2\nBonn,3\n")["town"].nunique() == 2
