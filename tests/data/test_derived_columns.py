"""Derived columns against pandas' calendar, and what counts as text."""

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf
from steadyforest.data.features.dates import PARTS, DateParts, zone_table
from steadyforest.data.features.text import is_text, words_of
from steadyforest.data.matrix import describe


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Australia/Lord_Howe", "-03:30"])
def test_calendar_parts_are_those_of_pandas_in_local_time(zone):
    span = (-6e10, 2.5e11) if zone is None else (0, 2.1e9)
    seconds = np.random.default_rng(0).uniform(*span, 50_000).round()
    local = pd.DatetimeIndex(seconds.astype("datetime64[s]")).tz_localize("UTC")
    local = local.tz_convert(zone or "UTC")

    found = DateParts((0,), PARTS, *zone_table(zone)).values(seconds[:, None], {})

    in_year = local.dayofyear - (local.is_leap_year & (local.month > 2))
    wanted = [local.hour + local.minute / 60, local.weekday, local.day, local.month - 1, in_year]
    assert found == pytest.approx(np.column_stack(wanted))


def test_offsets_in_a_file_give_a_zone_that_keeps_summer_time_in_later_years(tmp_path):
    local = pd.date_range("2021-01-01", "2022-12-31", freq="7h", tz="America/New_York")
    pd.DataFrame({"at": local, "y": 1}).to_csv(tmp_path / "t.csv", index=False)
    later = pd.date_range("2024-01-01", "2024-12-31", freq="5h", tz="America/New_York")

    for table in (sf.read_table(tmp_path / "t.csv"), pd.read_csv(tmp_path / "t.csv")):
        feature = DateParts((0,), ("hour",), *zone_table(describe(table)[0].zones[0]))
        seconds = later.as_unit("s").asi8[:, None].astype(float)
        assert (feature.values(seconds, {})[:, 0] == later.hour).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Engine #2 FAILED, re-started.", ["engine", "2", "failed", "re", "started"]),
        ("Straße ﬁre", ["strasse", "fire"]),
        ("इंजन खराब।", ["इंजन", "खराब"]),
        ("发动机，ok👍👍", ["发", "动", "机", "ok", "👍", "👍"]),  # noqa: RUF001
        (" ?! ", []),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert words_of(text) == words


def test_labels_and_codes_are_no_text():
    rng = np.random.default_rng(0)
    letters = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 7)) for _ in range(3000)]
    for form in ("shop {}", "CUST-{:05}", "user{}@example.com", "{:032x}"):
        assert not is_text([form.format(7919 * k) for k in range(300)])
    assert not is_text(letters)
    assert is_text([" ".join(rng.choice(letters[:40], 3)) for _ in range(300)])
