import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

HEAD = "@relation r\n@attribute x numeric\n@attribute c {u,v}\n@data\n"


def test_the_syntax_that_weka_accepts(read):
    frame = read(
        "% note\n\n@RELATION 'a b'\n@Attribute\t'my x' INTEGER [1,10] % it's a range\n"
        "@attribute c{ u, v ,'a, b','?',U}\n@attribute d DATE\n@attribute s string\n% note\n@DATA\n"
        "1\tu 2024-01-02T03:04:05 'it\\'s 5\\%'\n% note\n?,'a, b',?,\"\" % note\n2.5f, '?', ?, ?\n"
    )
    np.testing.assert_array_equal(frame["my x"], [1, np.nan, 2.5])
    assert list(frame["c"].cat.categories) == ["u", "v", "a, b", "?", "U"]
    assert frame["c"].tolist() == ["u", "a, b", "?"]
    assert frame["d"][0] == pd.Timestamp("2024-01-02 03:04:05")
    assert frame["s"].tolist()[:2] == ["it's 5%", ""]
    assert frame["s"].isna().tolist() == [False, False, True]


def test_sparse_rows_and_weights(read):
    frame = read(HEAD + "{1 v}\n{0 3}, {2.5}\n{}\n4,v,{0}\n")
    assert frame.to_dict("list") == {"x": [0, 3, 0, 4], "c": ["v", "u", "u", "v"]}
    assert frame.attrs["weights"] == (1, 2.5, 1, 0)
    assert frame.copy().attrs["weights"] is frame.attrs["weights"]
    assert len(pd.concat([frame, frame, read(HEAD + "1,u,{2}\n")])) == 9
    assert not read(HEAD + "1,u\n").attrs


def test_levels_are_matched_by_value(read):
    frame = read(HEAD.replace("u,v", "v,u") + "1,u\n2,v\n", types={"c": ["u", "v"]})
    assert frame["c"].tolist() == ["u", "v"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,u\n2,U\n", "Line 6 has 'U' for 'c'"),
        (HEAD + "1_0,u\n", "Line 5 has '1_0' for 'x'"),
        (HEAD + ",u\n", "Line 5 has 1 values"),
        (HEAD + "1,'u\n", "never closed"),
        (HEAD + "{1 v, 0 1}\n", "Indices must rise"),
        (HEAD + "{2 v}\n", "at most 1"),
        (HEAD + "{0 1\n", "not a sparse row"),
        (HEAD + "1,u,{-1}\n", "weight"),
        (HEAD.replace("numeric", "relational"), "'x' is relational"),
        (HEAD.replace("numeric", "float"), "unknown type"),
        (HEAD.replace("u,v", "u,u"), "twice"),
        (HEAD.replace("@data", ""), "no @data"),
    ],
)
def test_faults_are_refused_with_their_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


WORDS = st.text("ab ?,'\"%{}\\\n\t7é", max_size=4)
TYPES = st.one_of(
    st.just(("numeric", st.floats(allow_nan=False))),
    st.just(("string", WORDS)),
    st.just(
        (
            "date 'yyyy-MM-dd HH:mm:ss'",
            st.integers(0, 2**32).map(lambda s: pd.Timestamp(s, unit="s")),
        )
    ),
    st.lists(WORDS, min_size=1, max_size=3, unique=True).map(
        lambda levels: ("{" + ",".join(map(spelled, levels)) + "}", st.sampled_from(levels))
    ),
)


def spelled(value):
    if value is None:
        return "?"
    if isinstance(value, float) or str(value).isalnum():
        return str(value)
    return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


@settings(
    derandomize=True,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.data(), st.dictionaries(WORDS, TYPES, min_size=1, max_size=4))
def test_what_is_written_is_read(read, data, attributes):
    row = st.tuples(*(st.none() | values for _, values in attributes.values()))
    rows = data.draw(st.lists(row, max_size=5))
    lines = ["@relation r"]
    lines += [f"@attribute {spelled(name)} {kind}" for name, (kind, _) in attributes.items()]
    lines.append("@data")
    for cells in rows:
        gap = data.draw(st.sampled_from([",", " ", "\t", ", ", "sparse"]))
        pairs = (f"{j} {spelled(cell)}" for j, cell in enumerate(cells) if cell != 0)
        lines.append(
            "{" + ",".join(pairs) + "}" if gap == "sparse" else gap.join(map(spelled, cells))
        )

    frame = read(data.draw(st.sampled_from(["\n", "\r\n", " % it's\n\n"])).join(lines))

    assert list(frame) == list(attributes)
    found = frame.itertuples(index=False, name=None)
    assert [tuple(None if pd.isna(cell) else cell for cell in cells) for cells in found] == rows


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("dd.MM.yy", "03.02.55", f"{1955 + 100 * (pd.Timestamp.now().year > 2034)}-02-03"),
        ("d/M/yy", "3/2/1855", "1855-02-03"),
        ("yyyyMMddHHmm", "202402031405", "2024-02-03 14:05"),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Sat Feb 03 14:05:00 CET 2024", "2024-02-03 13:05"),
        ("yyyy-MM-dd HH:mmZ", "2024-02-03 14:05-0830", "2024-02-03 22:35"),
        ("d MMM yyyy h:mm a", "3 February 2024 12:05 AM", "2024-02-03 00:05"),
        ("yyyy DDD kk:mm:ss.S", "2024 034 24:05:00.5", "2024-02-03 00:05:00.005"),
        ("HH 'o''clock'", "14 o'clock", "1970-01-01 14:00"),
    ],
)
def test_dates_follow_javas_patterns(read, pattern, cell, moment):
    text = f'@relation r\n@attribute d date "{pattern}"\n@data\n"{cell}"\n'
    assert read(text)["d"].tolist() == [pd.Timestamp(moment)]
    with pytest.raises(ValueError, match=r"Line 5 has .* which takes dates of the form"):
        read(text + f'"{cell}x"\n')
