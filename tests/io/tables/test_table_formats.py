import gzip
import io
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import steadyforest as sf

FRAME = pd.DataFrame(
    {
        "count": [1, 2, 30],
        "size": [1.234, None, 1e-7],
        "day": pd.to_datetime(["2024-01-02 00:00", "2024-03-04 05:06", None]),
        "colour": ["NA", None, "red"],
        "flag": [True, False, True],
    }
)
ARFF = """@relation r
@attribute count integer
@attribute size real
@attribute day date 'yyyy-MM-dd HH:mm'
@attribute colour string
@attribute flag {False,True}
@data
1,1.234,'2024-01-02 00:00',NA,True
2,?,'2024-03-04 05:06',?,False
30,1e-7,?,red,True
"""


def saved(form):
    if form == "arff":
        return ARFF.encode()
    if form == "xls":  # FRAME, as xlwt wrote it: pandas cannot.
        return gzip.decompress((Path(__file__).parents[2] / "files/table.xls.gz").read_bytes())
    file = io.BytesIO()
    getattr(FRAME, f"to_{form}")(file, index=False)
    return file.getvalue()


def workbook(merge=None, **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("form", ["excel", "xls", "parquet", "arff"])
@pytest.mark.parametrize(
    "types",
    [
        {},
        {"count": "category", "colour": "text", "flag": [False, True], "day": "date"},
        {"count": [1.0, 2.0], "size": [1.234, 1e-7], "flag": ["FALSE", "TRUE"]},
    ],
)
def test_every_format_gives_the_same_table(read, form, types):
    assert_frame_equal(read(saved(form), types=types), read(saved("csv"), types=types))


@pytest.mark.filterwarnings("ignore::steadyforest.TableWarning")
@pytest.mark.parametrize("form", ["csv", "excel", "xls", "parquet", "arff"])
def test_a_damaged_file_gives_a_table_or_a_value_error(tmp_path, form):
    rng, path, whole, n_read = np.random.default_rng(0), tmp_path / "table", saved(form), 0
    for _ in range(150):
        data, at = bytearray(whole), rng.integers(len(whole))
        noise = rng.choice(list(b"\"',;{}%?\\\n\r 019.-\0\xff"), rng.integers(3)).tolist()
        data[at : at + rng.choice([0, 1, len(noise), len(noise), 9999])] = noise
        path.write_bytes(data)
        with suppress(ValueError):
            n_read += isinstance(sf.read_table(path), pd.DataFrame)
    assert 0 < n_read < 150


def test_a_panic_in_rust_is_an_error(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = -1e15
    book.active["A1"].number_format = "[h]:mm:ss"
    book.save(file)
    with pytest.raises(ValueError, match=r"damaged.*out of bounds"):
        read(file.getvalue())


def test_choosing_a_sheet(read):
    small, large = [["a", "b"], [1, 2]], [["c", "d"], [3, 4], [5, 7]]
    assert list(read(workbook(Notes=[["Read me"]], Data=small), "Read 'Data'")) == ["a", "b"]
    data = workbook(Key=small, Data=large)
    with pytest.raises(ValueError, match="--sheet 'Data'"):
        read(data)
    for sheet in ("data", 2, "2"):
        assert list(read(data, sheet=sheet)) == ["c", "d"]
    with pytest.raises(ValueError, match="no sheet 0"):
        read(data, sheet=0)


def test_a_sheet_with_a_title_merged_cells_and_a_total(read):
    rows = [["Sales"], [], [None, "shop", "n"], [None, "x", 1], [None, None, 2], [None, "y", 4]]
    frame = read(workbook("B4:B5", S=[*rows, [None, "Total", 7]]), "from row 7")
    assert frame.to_dict("list") == {"shop": ["x", "x", "y"], "n": [1, 2, 4]}


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_do_not_depend_on_the_decimal_mark(read, decimal):
    data = workbook(S=[["a", "b"], [1.234, 1.234], ["2,5", 2], ["1.000", 3]])
    frame = read(data, decimal=decimal)
    assert frame.to_dict("list") == {"a": [1.234, 2.5, 1000], "b": [1.234, 2, 3]}


def test_formulas_without_a_result_are_reported(read):
    assert read(workbook(S=[["a", "b"], [1, "=A2"]]), "never calculated")["b"].isna().all()


def test_a_far_cell_is_refused_before_the_sheet_is_built(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(file)
    with pytest.raises(ValueError, match="1,048,576 rows by 16,384 columns"):
        read(file.getvalue())


def test_parquet_types(read):
    frame = pd.DataFrame(
        {
            "code": ["007", "7"],
            "grade": pd.Categorical(["2", "1"]),
            "price": [Decimal("0.10"), None],
            "at": pd.to_datetime(["2024-01-01 02:00+02:00"] * 2),
            "single": np.array([0.1, 2], np.float32),
            "list": [[1], [2]],
        },
        index=[5, 3],
    )
    with pytest.raises(ValueError, match="'list' holds"):
        read(frame.to_parquet())
    found = read(frame.to_parquet(), columns=list(frame)[:-1])
    assert found.iloc[0].tolist() == ["007", "2", 0.1, datetime(2024, 1, 1), np.float32(0.1)]
    assert list(read(frame[["code"]].to_parquet(index=True))) == ["code"]


def parquet(options=None, **columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options or {})
    return file.getvalue()


def test_what_has_an_order_in_parquet_keeps_it(read):
    grades = pd.Categorical(["high", None, "low"], ["low", "middle", "high"], ordered=True)
    spans = pd.to_timedelta(["90s", None, "10h"]).as_unit("us")
    times = [time(0, 1, 30), None, time(10)]
    data = parquet({"row_group_size": 2}, grade=pa.array(grades), span=spans, time=times)
    assert_frame_equal(read(data), pd.DataFrame({"grade": grades, "span": spans, "time": spans}))
    assert (
        read(workbook(S=[["a", "b"], [times[0], spans[0].to_pytimedelta()]]))
        .eq(spans[0])
        .all()
        .all()
    )


def test_periods_in_parquet_keep_their_order(read):
    months = pd.DataFrame({"month": pd.period_range("1970-09", periods=4, freq="M")})
    assert read(months.to_parquet())["month"].tolist() == [8, 9, 10, 11]


def test_numbers_held_as_text_are_numbers(read):
    assert read(parquet(x=["1,250.5", "3.5", "17", None]))["x"][0] == 1250.5


@pytest.mark.parametrize("is_int96", [False, True])
def test_the_last_date(read, is_int96):
    days = [datetime(9999, 12, 31), datetime(1500, 1, 1)]
    data = parquet({"use_deprecated_int96_timestamps": is_int96}, day=days)
    assert read(data)["day"].tolist() == days
    assert read(data, missing="9999-12-31")["day"].isna().tolist() == [True, False]


def test_missing_numbers_in_single_precision(read):
    data = parquet(x=np.array([-999.9, 1], np.float32), n=[-999, 2**60 + 1])
    assert read(data, missing=[-999.9]).astype(object).fillna(0).to_dict("list") == {
        "x": [0, 1],
        "n": [-999, 2**60 + 1],
    }
