"""Run the examples of the manual's pages, and rewrite what they show: `make transcripts`.

A page's `python` and `sh` blocks run from top to bottom in an empty folder. An `output` block gets
what the block above it printed. A picture NAME.png on the page is replaced if the examples wrote
NAME.png, or NAME.html, of whose top Chromium then takes a picture.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib as mpl
import pandas as pd

from steadyforest.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
_BLOCK = re.compile(r"^(```(python|sh)\n(.*?)^```$)(\n+```output\n.*?^```$)?", re.M | re.S)
_PICTURE = re.compile(r"!\[.*?\]\((.+?\.png)\)")
_PROGRESS = re.compile(r"^(steadyforest: compiling|.*━).*\n", re.M)  # It depends on the machine.
_WHOLE_TABLES = ("display.width", 100, "display.max_columns", None)
_CHROMIUM = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking"
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if _BLOCK.search(page.read_text("utf-8"))
]


def transcribed(page, folder):
    """Run the page's examples in `folder`, and return its text with today's output."""
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}

    def run(block):
        source, language, code, shown = block.groups()
        printed = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            if language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    assert _status(shlex.split(line)) == 0, f"{line}\n{_read(printed)}"
            else:
                lines_above = "\n" * text.count("\n", 0, block.start(3))  # For tracebacks.
                exec(compile(lines_above + code, page, "exec"), names)
        if not shown:
            return source
        lines = _PROGRESS.sub("", _read(printed)).rstrip().splitlines()
        assert lines, f"{page.name} shows the output of a block that prints nothing:\n{code}"
        return "\n".join([source, "", "```output", *map(str.rstrip, lines), "```"])

    with contextlib.chdir(folder), pd.option_context(*_WHOLE_TABLES), warnings.catch_warnings():
        warnings.showwarning = lambda message, kind, *_: print(f"{kind.__name__}: {message}")
        return _BLOCK.sub(run, text)


def _read(printed):
    return printed.buffer.getvalue().decode("utf-8-sig")


def _status(words):
    if words[0] == "head":
        print(subprocess.check_output(words, encoding="utf-8-sig"), end="")
        return 0
    assert words[0] == "steadyforest", f"{words[0]} belongs in a block that is not run."
    return main(words[1:])


def _replace_pictures(page, folder):
    for link in _PICTURE.findall(page.read_text("utf-8")):
        picture = page.parent / link
        plot, report = folder / picture.name, folder / f"{picture.stem}.html"
        if plot.exists():
            shutil.copy(plot, picture)
        elif report.exists() and shutil.which("chromium"):
            how = ["--hide-scrollbars", "--window-size=1000,900", f"--screenshot={picture}"]
            subprocess.run([*_CHROMIUM.split(), *how, report], check=True, capture_output=True)
        elif report.exists():
            print(f"  {link} is left as it was, since chromium is not installed.")


def rewrite(page):
    with tempfile.TemporaryDirectory() as folder:
        page.write_text(transcribed(page, folder), "utf-8")
        _replace_pictures(page, Path(folder))


if __name__ == "__main__":
    mpl.use("Agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        print(page.name)
        rewrite(page)
