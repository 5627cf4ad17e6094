"""Finding whether neighbours in time share their errors, and fitting to the earlier rows if so.

Out of bag, a row is then predicted from the days on both sides of it. That is interpolation, and
says little of how the model will do on the days to come.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import notify
from steadyforest._utils.text import shown
from steadyforest.data.dataset import Dataset
from steadyforest.data.identifiers import TIME_NAME
from steadyforest.data.matrix import dense_floats
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.fitted import FittedForest
from steadyforest.tasks.regression import Regression
from steadyforest.training.features import relearned
from steadyforest.training.method import Method
from steadyforest.training.shared_errors import BlockErrors, content_order, is_clear

_FEWEST_ROWS, _FEWEST_TIMES = 50, 8
_MOST_COLUMNS, _MOST_SERIES = 3, 6
_MOST_ROWS, _N_BLOCKS = 4000, 32
_LATER_SHARE, _MANY_RECORDS = 0.2, 0.05
TREND = (
    "Trees cannot predict beyond the values that they have seen, so they will not follow this "
    "trend. Predict the change from an earlier period, or the ratio to it."
)
_FEWEST_PERIODS, _MOST_PERIODS, _MOST_LAGS = 3, 40, 500
_LONGEST_CYCLE = 31  # Fewer steps may be the days of a month, or the hours of a day.


def time_column(dataset: Dataset) -> int | None:
    """Return the column of dates along which errors are shared, if there is one."""
    if dataset.n_rows < _FEWEST_ROWS or dataset.target.scored_in_pairs:
        return None
    columns = time_columns(dataset)
    return next((j for j in columns[:_MOST_COLUMNS] if _shares_errors(dataset, j, columns)), None)


def time_columns(dataset: Dataset) -> list[int]:
    """List the dates, and the numbers that count days or other steps."""
    schema, counters = dataset.schema, []
    for column, name in enumerate(schema.names or ()):
        if TIME_NAME.fullmatch(name) and column not in schema.converted | schema.empty:
            times = times_in(dataset, column)
            counters += [column] * (len(np.unique(times)) > _LONGEST_CYCLE and _is_index(times))
    return sorted(schema.dates, key=schema.name) + counters


def times_in(dataset: Dataset, column: int) -> Floats:
    return dense_floats(dataset.matrix[:, [column]]).ravel()


def later_than(times: Floats) -> float:
    """Return the last time that is fitted, so that about a fifth of the rows come after it."""
    known = times[~np.isnan(times)]
    cut = np.quantile(known, 1 - _LATER_SHARE, method="lower")
    return float(min(cut, known[known < known.max()].max()))


def periods_of(times: Floats, errors: Floats) -> Ints:
    """Number stretches of time that are long enough to count as independent of each other.

    `errors` is (n_rows, n_slots). The rows of one time stay together.
    """
    order = np.argsort(times, kind="stable")
    centred = (errors - errors.mean(axis=0))[order] / (np.abs(errors).max() or 1.0)
    total, span = np.square(centred).sum() or 1.0, 1.0
    for lag in range(1, min(len(times) // 2, _MOST_LAGS)):  # the integrated autocorrelation time
        if (correlation := (centred[lag:] * centred[:-lag]).sum() / total) <= 0:
            break
        span += 2 * correlation
    return _stretches(times, int(np.clip(len(times) / (3 * span), _FEWEST_PERIODS, _MOST_PERIODS)))


def fit_to_earlier(
    method: Method, dataset: Dataset, is_earlier: NDArray[np.bool_], seed: int, n_threads: int
) -> tuple[FittedForest, Dataset]:
    """Fit to the rows that are marked. Also return all rows, as that forest takes them."""
    dataset = relearned(dataset, np.flatnonzero(is_earlier))
    past = dataset.take(np.flatnonzero(is_earlier))
    if past.groups is not None and not np.ptp(past.groups):
        past = replace(past, groups=None)
    return method.fit(method.prepare(past, n_threads), seed, n_threads), dataset


def _stretches(times: Floats, n_stretches: int) -> Ints:
    ranks = np.sort(times).searchsorted(times)
    return np.unique(ranks * n_stretches // len(times), return_inverse=True)[1]


def _shares_errors(dataset: Dataset, column: int, all_times: list[int]) -> bool:
    """Score neighbours by trees that saw nothing of their stretch of time.

    A date of birth or of hiring has a smooth effect, which those trees learn from the other
    stretches. A date that indexes the rows is hidden from them, so that a trend counts too.
    """
    times, keys = times_in(dataset, column), content_order(dataset)
    rows = np.flatnonzero(~np.isnan(times))
    if len(rows) < _FEWEST_ROWS or len(np.unique(times[rows])) < _FEWEST_TIMES:
        return False
    is_index = _is_index(times[rows])
    rows = rows[np.argsort(keys[rows], kind="stable")[:_MOST_ROWS]]
    rows = rows[np.argsort(times[rows], kind="stable")]
    dataset = dataset.take(rows)
    seen = (
        dataset.leaving_out(all_times)
        if is_index
        else dataset.under(replace(dataset.schema, derived=()))
    )
    errors = BlockErrors.of(seen, _stretches(times[rows], _N_BLOCKS))
    # Each level of a category, such as a shop, may be a series of its own.
    categories = sorted(dataset.schema.unordered, key=dataset.schema.name)[:_MOST_SERIES]
    for series in [np.zeros(len(rows)), *(dataset.matrix[:, j] for j in categories)]:
        order = np.argsort(series, kind="stable")
        earlier, later = order[:-1], order[1:]
        if dataset.units is not None:  # One subject's rows are kept together already.
            apart = dataset.units[earlier] != dataset.units[later]
            earlier, later = earlier[apart], later[apart]
        products = errors.products(earlier, later)
        if series.any():  # What a level shares at all times is not due to time.
            shuffled = np.lexsort((keys[rows], series))
            products -= max(errors.products(shuffled[:-1], shuffled[1:]).mean(), 0)
        if is_clear(products):
            return True
    return False


def _is_index(times: Floats) -> bool:
    """Tell whether the table is sorted by these times, or has as many rows at each even step."""
    distinct, counts = np.unique(times, return_counts=True)
    steps, usual = np.diff(distinct), np.median(np.diff(distinct))
    is_regular = np.mean(steps <= 1.15 * usual) > 0.75 and counts.var() < counts.mean() / 4
    return bool(is_regular and steps.min() > usual / 2) or not np.ptp(np.sign(np.diff(times))) > 1


def notice_interpolation(dataset: Dataset) -> None:
    """Warn, if time matters, that an out-of-bag score is one of interpolation."""
    if (column := time_column(dataset)) is not None:
        notify(
            f"Neighbours in {shown(dataset.schema.name(column))} share their errors, so this "
            "out-of-bag score is one of interpolation. sf.evaluate gives the score on later rows."
        )


def share_beyond(past: Floats, later: Floats) -> float:
    """Return the share of later values that lie outside the range of the past ones."""
    return float(np.mean((later < past.min()) | (later > past.max())))


def has_left_range(share: float, n_past: int, n_later: int) -> bool:
    """Tell whether more values set records than would without a trend."""
    return share > max(_MANY_RECORDS, 8 / n_past) and share * n_later >= 3


def notice_range(past: Dataset, later: Floats) -> None:
    if isinstance(past.target, Regression) and past.target.n_outputs == 1:
        share = share_beyond(past.y[0], later[0])
        if has_left_range(share, past.n_rows, later.shape[1]):
            notify(f"{share:.0%} of the later values lie outside the earlier ones' range. {TREND}")
