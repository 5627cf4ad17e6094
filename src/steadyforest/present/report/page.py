"""The blocks that a report is made of, and writing them as one HTML file."""

import base64
import hashlib
import io
import platform
import warnings
from collections.abc import Callable, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from steadyforest import __version__
from steadyforest._utils.files import replacing
from steadyforest._utils.text import FEWEST_TO_NAME, figure
from steadyforest.data.schema import Schema

# Text stays text in the picture, so the browser draws scripts that matplotlib has no font for.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "steadyforest", "font.size": 10}
_MOST_LINES = 500
_TYPES = {"i": "number", "u": "number", "f": "number", "M": "date"}  # by dtype.kind


class Picture(NamedTuple):
    source: str
    caption: str
    wide: bool  # It scrolls on a narrow screen, where it would shrink past reading.


class Table(NamedTuple):
    headings: list[str]
    cells: list[list[str]]
    numeric: list[bool]
    folded: str  # If not empty, the table is hidden until this is clicked.


# A paragraph, named facts, a table, a picture, or pictures side by side.
Block = str | dict[str, Any] | Table | Picture | list[Picture]


class Page(NamedTuple):
    title: str
    verdict: list[str] | dict[str, str]  # sentences, or sentences under headings
    figures: dict[str, str]
    sections: dict[str, list[Block]]
    notices: Sequence[str] = ()
    headline: str = ""  # With one, the sections are folded.
    is_warning: bool = False  # whether the headline is bad news

    def html(self) -> str:
        source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
        return jinja2.Template(source, autoescape=True, trim_blocks=True).render(self._asdict())

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.html().encode("utf-8", "backslashreplace"))


def picture(
    caption: str, size: tuple[float, float], draw: Callable[..., Any], *data: Any, **more: Any
) -> Picture:
    """Return `draw(*data, ax=...)` at a size in inches."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        canvas, svg = Figure(size, layout="constrained"), io.BytesIO()
        draw(*data, ax=canvas.subplots(), **more)
        canvas.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Picture(source, caption, size[0] >= 7)


def table(frame: pd.DataFrame, folded: str = "") -> Table:
    kinds = [dtype.kind for dtype in frame.dtypes]
    cells = [
        [figure(cell) if isinstance(cell, float) else str(cell) for cell in row]
        for row in frame.head(_MOST_LINES).itertuples(index=False)
    ]
    if len(frame) > _MOST_LINES:
        cells.append([f"and {len(frame) - _MOST_LINES:,} more"])
    return Table(list(map(str, frame.columns)), cells, [kind in "iuf" for kind in kinds], folded)


def listing(texts: pd.DataFrame, folded: str = "") -> Table:
    """Return a table of figures that are written already, with their names in its first column."""
    found = table(texts, folded)
    return found._replace(numeric=[place > 0 for place in range(len(found.headings))])


def without_rare_levels(column: pd.Series) -> pd.Series:
    """Blank the levels that so few rows have that they could name a person."""
    if column.dtype.kind in "iufMm":
        return column
    return column.mask(column.groupby(column, observed=True).transform("size") < FEWEST_TO_NAME)


def data_profile(X: pd.DataFrame, schema: Schema) -> list[Block]:
    """Describe each column of X. Of an identifier, only the name is shown."""
    lines = [
        (name, "identifier, left out", np.nan, np.nan, "")
        if j in schema.left_out
        else (
            name,
            "text" if j in schema.text else _TYPES.get(c.dtype.kind, "category"),
            c.isna().sum(),
            c.nunique(),
            _values(c),
        )
        for j, (name, c) in enumerate(X.iloc[:, : _MOST_LINES + 1].items())
    ]
    headings = ["Column", "Read as", "Missing", "Distinct", "Range, or commonest"]
    missing = without_identifiers(X, schema).isna().to_numpy().mean()
    return [
        f"{len(X):,} rows and {X.shape[1]:,} columns, with {missing:.1%} of the cells missing.",
        table(pd.DataFrame(lines, columns=headings), "The columns" * (X.shape[1] > 16)),
    ]


def without_identifiers(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    return X.drop(columns=X.columns[sorted(schema.left_out)])


def _values(column: pd.Series) -> str:
    """Write the range of numbers or dates, or the three commonest levels."""
    if column.dtype.kind in "iuf":
        return " to ".join(figure(float(end)) for end in (column.min(), column.max()))
    if column.dtype.kind == "M":
        return f"{column.min()} to {column.max()}".replace(" 00:00:00", "")
    counts = without_rare_levels(column).value_counts()
    return ", ".join(str(level)[:20] for level in counts.index[counts > 0][:3])


def to_repeat(facts: dict[str, Any], *data: Any) -> list[Block]:
    """List the facts, a hash of the data as they were read, and the versions."""
    digest = hashlib.sha256()
    for part in map(pd.DataFrame, data):
        digest.update(repr(list(part.columns)).encode())
        digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
    libraries = ("numpy", "numba", "pandas", "scikit-learn")
    versions = [f"steadyforest {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in libraries]
    return [facts | {"Data SHA-256": digest.hexdigest(), "Versions": ", ".join(versions)}]


def settings_of(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    said = [f"{k}={parameters[k]!r}" for k in sorted(parameters) if k not in ("verbose", "n_jobs")]
    return {"Model": name, "Settings": ", ".join(said)}
