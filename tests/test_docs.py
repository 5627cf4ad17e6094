"""The examples in the README and the docs run as they stand."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_from_top_to_bottom(page, cli, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}

    for block in BLOCK.finditer(text):
        if block[1] == "sh":
            for line in block[2].replace("\\\n", "").splitlines():
                cli(shlex.split(line.removeprefix("steadyforest ")))
            continue
        lines_above = "\n" * text.count("\n", 0, block.start(2))  # So tracebacks give page lines.
        exec(compile(lines_above + block[2], page, "exec"), names)
