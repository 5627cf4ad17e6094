"""The examples in the README and the docs run as they stand."""

import re

import pytest
from matplotlib import pyplot
from transcripts import PAGES, ROOT, rewrite, transcribed

import steadyforest as sf


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_from_top_to_bottom(page, tmp_path):
    """The output is not compared, since it differs between versions of the libraries."""
    transcribed(page, tmp_path)
    pyplot.close("all")


def test_stale_output_and_pictures_are_rewritten(tmp_path):
    page, picture = tmp_path / "page.md", tmp_path / "plot.png"
    code = "print(6 * 7)\n__import__('pathlib').Path('plot.png').write_text('new')"
    text = (
        f"```python\n{code}\n```\n\n```output\n{{}}\n```\n\n![A plot](plot.png)\n\n"
        "```sh\nsteadyforest --version\nhead plot.png\n```\n\n```output\n{}\n```\n"
    )
    page.write_text(text.format("41", "stale"))
    picture.write_text("old")

    rewrite(page)

    assert page.read_text() == text.format("42", f"steadyforest {sf.__version__}\nnew")
    assert picture.read_text() == "new"


def test_a_command_that_fails_fails_its_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nsteadyforest fit absent.csv\n```\n")
    with pytest.raises(AssertionError, match="absent"):
        transcribed(page, tmp_path)


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"\[`(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))
    assert set(listed) >= set(sf.__all__)


def test_the_citation_is_of_this_version():
    assert f"\nversion: {sf.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
