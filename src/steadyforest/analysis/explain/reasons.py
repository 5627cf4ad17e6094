"""Reason codes: the columns that lead each row's prediction, and how steady those are.

Trees are independent, so random mixtures of the deviations of groups of trees vary, and vary
together, as the forest's mean does between seeds. That alone is too hopeful where many columns
compete, since the leaders were picked partly for their luck. So the same forecast is made from half
of the trees and checked against the other half, and the odds are corrected by what that shows.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.checks import limit, notify
from steadyforest._utils.parallel import progress_bar
from steadyforest._utils.text import shown
from steadyforest.data.features.base import Texts
from steadyforest.data.features.text import TextFeatures
from steadyforest.data.matrix import Matrix, is_sparse, texts_in
from steadyforest.data.schema import Schema, column_names, values_as_given
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.fitted import FittedForest, exportable
from steadyforest.model.forest import Model
from steadyforest.model.projections import refuse_oblique
from steadyforest.model.structure import Contributions
from steadyforest.tasks.calibration import log_mean

_MOST_GROUPS = 32
_DRAWS, _SPLITS = 200, 100  # each is used with its mirror image
# Added to both sides of the halves' odds, which are noisy, and more misled than the whole forest.
# Values from 0.1 to 0.2 matched refits about equally well.
_MARGIN = 0.15
_ROUNDING = 1e-14  # of the largest value in a leaf
_NO_STEP = 1e-9


@dataclass(frozen=True)
class Rule:
    """A row's reasons are its `top` largest contributions, if they are more than rounding."""

    top: int
    rounding: float
    either_way: bool  # If not, only contributions above 0 count.

    def sizes(self, contributions: Floats) -> Floats:
        return np.abs(contributions) if self.either_way else contributions

    def directions(self, contributions: Floats) -> Floats:
        """Return the sign of each reason, and 0 for the other columns."""
        sizes, last = self.sizes(contributions), -min(self.top, contributions.shape[-1])
        bar = np.partition(sizes, last, axis=-1)[..., [last]]
        return np.sign(contributions) * ((sizes >= bar) & (sizes > self.rounding))


@dataclass(frozen=True)
class ResamplingWeights:
    """Draws by groups of trees: weights that turn the groups' deviations into imagined forests."""

    other_seeds: Floats
    halves: Floats  # Draws that are _SPLITS apart are the two halves of one split.
    other_seeds_of_halves: Floats

    @classmethod
    def of(cls, n_trees: int) -> Self | None:
        """Return None if there are too few trees for each half to have a spread."""
        half = min(n_trees, _MOST_GROUPS) // 2
        if half < 2:
            return None
        generator, n_groups = np.random.RandomState(0), 2 * half
        whole = generator.standard_normal((_DRAWS, n_groups))
        inside = np.array([generator.permutation(n_groups) < half for _ in range(_SPLITS)])
        inside = np.vstack([inside, ~inside])
        within = generator.standard_normal(inside.shape) * inside
        within -= inside * within.sum(axis=1, keepdims=True) / half
        return cls(
            np.vstack([whole, -whole]) * _to_another_seed(n_groups),
            inside / half,
            inside / half + within * _to_another_seed(half),
        )

    @property
    def n_groups(self) -> int:
        return self.halves.shape[1]

    def chances(
        self, rule: Rule, mean: Floats, deviations: Floats, same_class: NDArray[np.bool_]
    ) -> Floats:
        """Return by column the chance that another seed names it, pushing the same way.

        `deviations` is groups by columns. `same_class` tells which of `other_seeds` explain the
        class that this seed does.
        """
        others, halves, forecasts = (
            rule.directions(mean + weights @ deviations)
            for weights in (self.other_seeds, self.halves, self.other_seeds_of_halves)
        )
        chances = (others * np.sign(mean) > 0)[same_class].sum(axis=0) / max(same_class.sum(), 1)
        found, forecast = _odds(halves, np.roll(halves, _SPLITS, axis=0)), _odds(halves, forecasts)
        corrected = chances * found / forecast
        return same_class.mean() * corrected / (corrected + 1 - chances)


def _to_another_seed(n_groups: int) -> float:
    """Return the factor from groups' deviations to the gap between two seeds."""
    return math.sqrt(2 / (n_groups * (n_groups - 1)))


def _odds(reasons: Floats, others: Floats) -> float:
    """Return the odds that one of these reasons is among the others."""
    share = np.count_nonzero(reasons * others > 0) / (np.count_nonzero(reasons) or 1)
    return float(share + _MARGIN) / float(1 - share + _MARGIN)


def reasons(model: Any, X: Any, top: int = 4, *, verbose: bool = False) -> pd.DataFrame:
    """List each row's leading columns, and the chance that another seed would name each.

    A column's contribution is its Shapley value, as in `shap_values`: its part of the gap between
    the row's prediction and that of the average training row.

    Of two classes, reasons push toward the positive one (`pos_label`), whichever is predicted. Of
    more, they push toward the predicted class. A column that pushes the other way is no reason, so
    a row can have fewer than `top`, or none. In regression they are the largest either way.

    Parameters
    ----------
    model : fitted forest or tree
        One for classes or numbers, with one output.
    X : table
        The rows to explain. Each is explained on its own.
    top : int, default=4
        The most reasons for a row.
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    DataFrame
        A line for each reason, under its row's label in X. `rank`, from 1; `column`; `value`, the
        row's cell as the model read it, so that an unseen category is missing; `toward`, the class,
        or "higher" or "lower"; `contribution`, in that class's probability or in the target's
        units; and `repeat_probability`, the chance that a fit with another seed has this column
        among the row's `top` reasons, toward the same. That is NaN with under four trees, and does
        not cover a change in the training rows. A model with derived columns adds `part`: the one
        that contributes most, such as "its weekday", or None if that is the column itself.
        A model of counts or amounts adds `factor`, by which the column multiplies the prediction,
        and `effect`, which is that in words, such as "× 1.3".

    Examples
    --------
    >>> import steadyforest as sf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"debt": [1, 9] * 50, "home": ["own", "own", "rent", "rent"] * 25})
    >>> y = ["bad" if debt > 5 and home == "rent" else "good" for debt, home in X.values]
    >>> model = sf.RandomForestClassifier(pos_label="bad", random_state=0).fit(X, y)
    >>> applicants = pd.DataFrame({"debt": [9, 1], "home": ["own", "rent"]}, ["A17", "B02"])
    >>> sf.reasons(model, applicants).round(1)
         rank column value toward  contribution  repeat_probability
    A17     1   debt   9.0    bad           0.1                 1.0
    B02     1   home  rent    bad           0.1                 1.0
    """
    fitted = explainable(model, "reasons")
    table = reasons_in(fitted, X, limit("top", top, 1), verbose)
    return table.set_axis(X.index[table.index]) if isinstance(X, pd.DataFrame) else table


def explainable(model: Any, asker: str) -> FittedForest:
    fitted = exportable(model, asker)
    refuse_oblique(fitted.model.forest, "Reasons, which share each prediction among the columns,")
    if fitted.target.n_outputs > 1:
        raise ValueError(
            f"{asker} takes a model of one output, not of {fitted.target.n_outputs}. Fit one for "
            "each, or use shap_values."
        )
    return fitted


def reasons_in(fitted: FittedForest, X: Any, top: int, verbose: bool) -> pd.DataFrame:
    """Return the table that `reasons` documents, indexed by the rows' positions."""
    target, schema, matrix, parts = fitted.target, fitted.schema, fitted.validate_input(X), []
    if target.lacks_positive:
        notify(
            f"Each reason is for the probability of {shown(target.pos_label)}, the later class by "
            "name. For the other, use pos_label (--positive)."
        )
    votes = fitted.model.mean_votes(matrix, fitted.n_threads)
    slots = _slots_to_explain(fitted.model, fitted.model.calibrated(votes))
    finder = _Finder(fitted.model, top)

    def find(rows: slice, cells: Floats) -> tuple[int, dict[str, Any]]:
        found = finder.find(cells, slots[rows], votes[rows])
        return len(cells), found | {"row": found["row"] + rows.start}

    with progress_bar("Finding reasons", len(slots), verbose) as advance:
        for n_rows, part in finder.shares.by_block(find, matrix, fitted.n_threads):
            parts.append(part)
            advance(n_rows)
    found = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if not target.has_classes:
        toward = np.where(found["contribution"] > 0, "higher", "lower")
    else:
        toward = target.predictions_at(votes, slots[found["row"]])
    texts = texts_in(X, schema)
    columns = {
        "rank": found["rank"],
        "column": np.array(column_names(fitted.schema), object)[found["column"]],
        "value": _as_given(schema, matrix, texts, found["row"], found["column"]),
        "toward": toward,
        "contribution": found["contribution"],
        "repeat_probability": found["chance"],
    }
    if target.power:
        columns["factor"] = _factors(
            fitted.model, finder.shares, votes[found["row"]], found["contribution"]
        )
        columns["effect"] = np.array([f"× {it:.3g}" for it in columns["factor"]], object)
    if schema.derived:
        places = zip(found["row"], found["column"], found["part"], strict=True)
        columns["part"] = np.array([_part_in_words(schema, texts, *it) for it in places], object)
    return pd.DataFrame(columns).set_axis(found["row"])


def _factors(model: Model, shares: Contributions, votes: Floats, contributions: Floats) -> Floats:
    """Turn parts of the gap between two predictions into factors whose product is their ratio."""
    outputs, base = (model.calibrated(it)[:, 0] for it in (votes, shares.bases.mean(axis=0)[None]))
    return np.exp(contributions / log_mean(outputs, base))


def _slots_to_explain(model: Model, outputs: Floats) -> Ints:
    if model.target.is_binary:
        return np.full(len(outputs), model.target.positive)
    return outputs.argmax(axis=1)


def _as_given(schema: Schema, matrix: Matrix, texts: Texts, rows: Ints, columns: Ints) -> Any:
    """Return the cells at these rows and columns as numbers, levels, dates or text."""
    cells = (matrix.tocsr() if is_sparse(matrix) else matrix)[rows, columns] if len(rows) else []
    cells = np.asarray(cells, np.float64).ravel()
    if not (schema.levels or schema.dates):
        return cells
    values = cells.astype(object)
    for column in np.unique(columns):
        known = (columns == column) & ~np.isnan(cells)
        given = values_as_given(schema, column, cells[known])
        values[known] = (
            texts[column][rows[known]] if column in texts else pd.Series(given).astype(object)
        )
    return values


def _part_in_words(schema: Schema, texts: Texts, row: int, column: int, place: int) -> str | None:
    """Name the derived column at `place`. For a score of text, name the word that moves it most."""
    if place < schema.n_columns:
        return None
    feature, part = schema.parts[place - schema.n_columns]
    if isinstance(feature, TextFeatures):
        number = place - int(np.flatnonzero(schema.sources[0] == column)[1])
        return feature.in_words(texts[column][row], number) or part.name
    return part.name if column == feature.columns[0] else schema.flat.name(place)


class _Finder:
    """Finds the reasons of one block of rows after another."""

    def __init__(self, model: Model, top: int) -> None:
        self.model, self.shares = model, Contributions(model)
        self.columns = np.unique(model.schema.sources[:, self.shares.columns])  # the user's
        rounding = _ROUNDING * np.abs(model.forest.values).max(initial=0)
        self.rule = Rule(top, rounding, either_way=not model.target.has_classes)
        self.mixtures = ResamplingWeights.of(model.n_members)
        n_groups = self.mixtures.n_groups if self.mixtures else 1
        by_member = np.arange(model.n_trees).reshape(model.n_members, -1)
        self.groups = [by_member[first::n_groups].ravel().tolist() for first in range(n_groups)]

    def find(self, cells: Floats, slots: Ints, forest_votes: Floats) -> dict[str, Any]:
        """Return arrays with an entry for each reason of these rows."""
        everyone, sums, votes = np.arange(len(cells)), [], []
        for trees in self.groups:
            summed = self.shares.summed(cells, trees)
            sums.append(self._calibrated(summed, forest_votes)[everyone, :, slots])
            # Added in order, so that a row's bits do not depend on the rows beside it.
            votes.append(summed.cumsum(axis=1)[:, -1] + self.shares.bases[trees].sum(axis=0))
        by_part, sums = sum(sums[1:], sums[0]), list(map(self._by_input, sums))
        (means, deviations), (mean_votes, vote_deviations) = map(self._moments, (sums, votes))
        sizes, chances = self.rule.sizes(means), np.full(means.shape, np.nan)
        if mixtures := self.mixtures:
            for row in everyone:
                others = mean_votes[row] + mixtures.other_seeds @ vote_deviations[row]
                outputs = self.model.calibrated(np.maximum(others, self.model.least_vote))
                same_class = _slots_to_explain(self.model, outputs) == slots[row]
                chances[row] = mixtures.chances(self.rule, means[row], deviations[row], same_class)
        order = np.argsort(-sizes, axis=1, kind="stable")[:, : self.rule.top]
        rows, ranks = np.nonzero(np.take_along_axis(sizes, order, axis=1) > self.rule.rounding)
        places = order[rows, ranks]
        return {
            "row": rows,
            "rank": ranks + 1,
            "column": self.columns[places],
            "part": self._leading_parts(by_part[rows] * np.sign(means[rows, places, None]), places),
            "contribution": means[rows, places],
            "chance": chances[rows, places],
        }

    def _by_input(self, contributions: Floats) -> Floats:
        """Sum (n_rows, the matrix's columns in use) to (n_rows, `columns`)."""
        schema = self.model.schema
        if not schema.derived:
            return contributions
        full = np.zeros((len(contributions), schema.width))
        full[:, self.shares.columns] = contributions
        return schema.by_input(full, axis=1)[:, self.columns]

    def _leading_parts(self, contributions: Floats, places: Ints) -> Ints:
        """Return, for each reason, the matrix's column that contributes most to it."""
        sources = self.model.schema.sources[:, None, self.shares.columns]
        is_own = (sources == self.columns[places, None]).any(axis=0)
        return self.shares.columns[np.where(is_own, contributions, -np.inf).argmax(axis=1)]

    def _moments(self, by_group: list[Floats]) -> tuple[Floats, Floats]:
        """Return the mean over trees, and by row each group's deviation from it."""
        n_trees = self.model.n_trees
        mean = sum(by_group[1:], by_group[0]) / n_trees
        pairs = zip(by_group, self.groups, strict=True)
        deviations = np.stack([total - len(trees) * mean for total, trees in pairs], axis=1)
        return mean, deviations * len(self.groups) / n_trees

    def _calibrated(self, parts: Floats, votes: Floats) -> Floats:
        calibration, base = self.model.calibration, self.shares.bases.mean(axis=0)
        return (
            calibration.share_out(self.model.target, parts, votes, base) if calibration else parts
        )
