import csv
import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import steadyforest as sf
from steadyforest.io.tables.writing import write_csv


def written(frame):
    stream = io.StringIO(newline="")
    write_csv(frame, stream)
    stream.seek(0)
    return list(csv.reader(stream))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =A1", "\tx", "\r=A1"])
def test_text_cannot_become_a_formula(text, dtype):
    assert written(pd.DataFrame({text: pd.Series([text], dtype=dtype)})) == [["'" + text]] * 2


def test_numbers_and_harmless_text_are_unchanged():
    cells = ["-1", "-2.5e-3", "+", "-", "a=b", 'x,"y"\r=z', ""]
    assert written(pd.DataFrame({"a": cells}))[1:] == [[cell] for cell in cells]


def test_a_written_file_reads_back(tmp_path):
    frame = pd.DataFrame(
        {
            "n": [-1, 2],
            "x": [-0.1 / 3, None],
            "c": pd.Categorical(["é;=1", None]),
            "d": pd.to_datetime(["2024-01-02", None]).as_unit("us"),
        }
    )
    write_csv(frame, tmp_path / "t.csv")
    assert_frame_equal(sf.read_table(tmp_path / "t.csv"), frame, check_exact=True)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_csv(pd.DataFrame({"a": pd.Series(["\ud800"], dtype=object)}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_text_is_quoted_and_numbers_are_not():
    frame = pd.DataFrame({"a": ["x;=1", "y"], "b": pd.Categorical([1, None]), "c": [0.5, -2]})
    write_csv(frame, stream := io.StringIO())
    assert stream.getvalue() == '"a","b","c"\n"x;=1",1,0.5\n"y","",-2.0\n'
