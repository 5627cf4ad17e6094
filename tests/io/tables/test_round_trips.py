"""A table that is written in any ordinary way is read back as it was."""

import io
import warnings
from datetime import datetime, timedelta
from random import Random

import openpyxl
import pandas as pd
import pytest

import steadyforest as sf

BLANKS = ["", " ", "   ", "\xa0", "\t", "\u200b"]
MISSING = ["NA", "n/a", "?", "NULL", "#N/A", "-", "NaN"]
WORDS = ["red", "São Paulo", "a, b", "x;y", 'the "best"', "Zürich", "two words"]
DAYS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
VALUES = {
    "amount": lambda random: random.randrange(-400_000, 400_000) / 100,
    "count": lambda random: random.randrange(100),
    "day": lambda random: datetime(1960, 1, 13) + timedelta(random.randrange(25_000)),
    "time": lambda random: timedelta(minutes=random.randrange(1440)),
    "word": lambda random: random.choice(WORDS),
}


def made_up(random):
    """Return names and rows. No row is empty, and the first shows the order of day and month."""
    names = random.sample(sorted(VALUES), random.randint(2, 5))
    rows = [[VALUES[name](random) for name in names] for _ in range(random.randint(6, 15))]
    if "day" in names:
        rows[0][names.index("day")] = datetime(2001, 2, 23)
    for row in rows[2:]:
        for j in random.sample(range(len(names)), random.randrange(len(names))):
            row[j] = None
    return names, rows


def spellings(random, decimal):
    group, sign = random.choice(["", ",", "'"]), random.choice(["{}", "${}", "{} €"])
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    day, clock = random.choice(DAYS), random.choice(["%H:%M", "%H:%M:%S", "%I:%M %p"])
    return {
        "amount": lambda x: sign.format(f"{x:,.2f}".replace(",", group).translate(marks)),
        "count": str,
        "day": lambda x: x.strftime(day),
        "time": lambda x: (datetime(2000, 1, 1) + x).strftime(clock),
        "word": str,
    }


def as_text(random, names, rows):
    gap, encoding = random.choice(",;\t| "), random.choice(["utf-8", "utf-8-sig", "utf-16"])
    spell, quotes_all = spellings(random, random.choice(".,")), random.random() < 0.3

    def written(cell):
        if quotes_all or gap in cell or '"' in cell or (gap == " " and not cell.strip("\t")):
            return '"' + cell.replace('"', '""') + '"'
        return cell.rjust(12) if gap == " " else cell

    def cell(name, value):
        if value is None:
            return random.choice(BLANKS + MISSING * (name != "word"))
        return spell[name](value) + random.choice(["", "", " "])

    lines = [gap.join(map(written, row)) for row in [names, *(map(cell, names, r) for r in rows)]]
    end = random.choice(["\n", "\r\n", "\r"])
    return (end.join(lines) + end * random.randrange(3)).encode(encoding)


def as_workbook(random, names, rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [names, *rows]:
        book.active.append([random.choice([None, *BLANKS]) if x is None else x for x in row])
    book.save(file)
    return file.getvalue()


def as_parquet(random, names, rows):
    frame = pd.DataFrame(rows, columns=names)
    if "word" in names:
        frame["word"] = [x if isinstance(x, str) else random.choice(BLANKS) for x in frame["word"]]
    return frame.to_parquet()


@pytest.mark.parametrize(
    ("write", "n_tables"), [(as_text, 100), (as_workbook, 10), (as_parquet, 10)]
)
def test_what_is_written_is_read(tmp_path, write, n_tables):
    for seed in range(n_tables):
        random = Random(seed)
        names, rows = made_up(random)
        (tmp_path / "table").write_bytes(content := write(random, names, rows))
        with warnings.catch_warnings(action="ignore", category=sf.TableWarning):
            table = sf.read_table(tmp_path / "table")
        found = [[None if pd.isna(x) else x for x in row] for row in table.itertuples(index=False)]
        assert (list(table), found) == (names, rows), (seed, content)
