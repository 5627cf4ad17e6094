"""Arguments and flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from steadyforest._utils.checks import require
from steadyforest._utils.files import expanded

_SECONDS_TO_CONNECT = 10


class TaskName(StrEnum):
    classification = "classification"
    regression = "regression"


def flag(help: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    """Describe an option. Some Typers rename one whose metavar is its own name in capitals."""
    return typer.Option(*names, help=help, metavar=metavar, **more)


TableFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="CSV, Excel, Parquet, Stata and more; - is standard input."
    ),
]
TableFiles = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Tables, or folders of tables.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
TargetFlag = Annotated[str | None, flag("The column to predict. By default the last.", "COLUMN")]
TaskFlag = Annotated[
    TaskName | None, flag("By default inferred from the target.", case_sensitive=False)
]
Seed = Annotated[int, flag("The seed.", "N", min=0)]
Jobs = Annotated[int, flag("Threads; -1 is one for each core. It changes no result.", "N")]
Json = Annotated[bool, flag("Print JSON instead.", None, "--json")]
Scheduler = Annotated[str | None, flag("Run on the Dask cluster at this address.", "ADDRESS")]
Report = Annotated[Path | None, flag("Write an HTML report.", "FILE")]
Out = Annotated[Path | None, flag("The CSV file. By default standard output.", "FILE")]
Positive = Annotated[
    str | None, flag("Of two classes, the one to look for. By default the later by name.", "CLASS")
]
Threshold = Annotated[
    float | None, flag("Predict the positive class from this probability on.", "P")
]
MetricName = Annotated[
    str | None, flag("The score to lead with, such as roc_auc, or a scikit-learn scorer.", "NAME")
]
At = Annotated[float | None, flag("For survival, score the risks at this time.", "TIME", min=0)]
By = Annotated[list[str] | None, flag("Score each segment of a column. Repeatable.", "COLUMN")]
Keep = Annotated[
    list[str] | None, flag("Learn from a column that looks like an ID. Repeatable.", "COLUMN")
]
Ids = Annotated[list[str] | None, flag("Pass a column through. Repeatable.", "COLUMN", "--id")]


@dataclass(frozen=True)
class Outcome:
    """The flags that say what is to be predicted."""

    target: TargetFlag = None
    task: TaskFlag = None
    time: Annotated[
        str | None, flag("The column of times, for survival or --backtest.", "COLUMN")
    ] = None
    event: Annotated[
        str | None, flag("For survival, the event: 1 or true, or else VALUE.", "COLUMN[=VALUE]")
    ] = None
    censored: Annotated[
        str | None, flag("For survival, the values that mean no event.", "VALUE,VALUE")
    ] = None
    entry: Annotated[
        str | None, flag("For survival, the time from which a row was observed.", "COLUMN")
    ] = None


@dataclass(frozen=True)
class Roles:
    """The flags for columns that describe rows, and are not learned from."""

    groups: Annotated[
        str | None, flag("Rows with one value, such as a customer's, belong together.", "COLUMN")
    ] = None
    weights: Annotated[str | None, flag("How much each row counts.", "COLUMN")] = None
    exposure: Annotated[
        str | None, flag("What a count or an amount grows with, such as years insured.", "COLUMN")
    ] = None
    find_groups: Annotated[
        bool | None,
        flag(
            "Draw the groups that are found whole, even in a classical forest; or look for none.",
            None,
            "--find-groups/--no-groups",
            show_default=False,
        ),
    ] = None

    @property
    def columns(self) -> dict[str, str]:
        """The columns that are named, by role."""
        named = {"groups": self.groups, "weights": self.weights, "exposure": self.exposure}
        return {role: name for role, name in named.items() if name}

    @property
    def types(self) -> dict[str, Any]:
        return {name: None if role == "groups" else "number" for role, name in self.columns.items()}


@dataclass(frozen=True)
class Money:
    """The flags that choose a threshold."""

    cost_fp: Annotated[float | None, flag("The cost of acting on a negative row.", "COST")] = None
    cost_fn: Annotated[float | None, flag("The cost of missing a positive row.", "COST")] = None
    capacity: Annotated[
        float | None, flag("The most rows that can be acted on: a share, or a number.", "N")
    ] = None


@dataclass(frozen=True)
class Reading:
    """The flags that settle how a table is read: the keywords of `read_table`."""

    drop: Annotated[list[str] | None, flag("Leave a column out. Repeatable.", "COLUMN")] = None
    types: Annotated[
        list[str] | None,
        flag(
            "Read a column as number, date, duration, category or text. Repeatable.", "COLUMN=TYPE"
        ),
    ] = None
    missing: Annotated[
        list[str] | None, flag("One more spelling of a missing value. Repeatable.", "TEXT")
    ] = None
    sheet: Annotated[str | None, flag("A workbook's sheet, by name or from 1.", "NAME|N")] = None
    encoding: Annotated[str | None, flag("A text's encoding, as in windows-1250.", "NAME")] = None
    separator: Annotated[
        str | None, flag("The character between cells, tab or spaces.", "MARK")
    ] = None
    decimal: Annotated[str | None, flag("The decimal mark: . or ,", "MARK")] = None
    day_first: Annotated[
        bool | None,
        flag("How to read 01/02/2024.", None, "--day-first/--month-first", show_default=False),
    ] = None
    header_row: Annotated[
        int | None, flag("The row of the names, from 1; 0 for none.", "N", min=0)
    ] = None
    data_row: Annotated[int | None, flag("The first row of data, from 1.", "N", min=1)] = None
    footer_rows: Annotated[
        int | None, flag("How many rows at the end are not data.", "N", min=0)
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each parameter that is a dataclass, such as `Reading`, as its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    shown = [
        member
        for name, parameter in own.items()
        for member in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        )
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        values = {name: _with_home(value) for name, value in values.items()}
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in shown])
    vars(run)["__signature__"] = signature
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return run


def _with_home(value: Any) -> Any:
    """Expand ~ in a path, which a shell leaves as it is in --model=~/m.sf."""
    if isinstance(value, list):
        return [*map(_with_home, value)]
    return expanded(value) if isinstance(value, Path) else value


def number_or_word(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return 1.0 if text.strip().lower() == "all" else text.strip().lower()


def several(texts: list[str] | None) -> list[Any]:
    """Read a repeatable flag whose values may also have commas between them."""
    return [number_or_word(text) for text in " ".join(texts or ()).replace(",", " ").split()]


def find_class(labels: Any, text: str) -> Any:
    """Return the label that the user typed, or else the text, for the model to refuse."""
    import pandas as pd

    from steadyforest.io.tables.options import folded

    known = pd.Series(labels).unique().tolist() if labels.ndim == 1 else []
    alike = [one for one in known if folded(one) == folded(text) or one == number_or_word(text)]
    return alike[0] if len(alike) == 1 else text


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within the block, joblib is set to the scheduler at this address, if one is given."""
    if address is None:
        yield
        return
    import joblib

    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {address}. Check --scheduler.") from error
    with client, joblib.parallel_config(backend="dask"):
        try:
            yield
        except distributed.KilledWorker:
            raise ValueError(
                "Workers died again and again on one task, most likely for lack of memory. Give "
                "each more, or fewer threads."
            ) from None
