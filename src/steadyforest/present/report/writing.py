"""Writing a model's report from Python."""

import html
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest._utils.files import expanded
from steadyforest.analysis.validation.leaks import warn_of_leaks
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import dense_floats
from steadyforest.data.schema import values_as_given
from steadyforest.model.evaluation import check_out_of_bag, evaluation_of
from steadyforest.model.fitted import last_step, method_of
from steadyforest.present.report.model import model_page
from steadyforest.present.scores import Evaluated, Result, without_data


@dataclass(frozen=True, repr=False)
class Report:
    """The first screen of a report, which a notebook shows.

    Attributes
    ----------
    path : Path
        The whole report.
    headline : str
        Whether the model is better than guessing, and on which rows.
    findings : dict
        Sentences by heading, such as "How good it is".
    """

    path: Path
    headline: str
    findings: dict[str, str]

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"{k}: {said}" for k, said in self.findings.items())])

    def _repr_html_(self) -> str:
        lines = self.findings | {"The whole report": str(self.path)}
        said = (f"<p><b>{heading}.</b> {html.escape(text)}</p>" for heading, text in lines.items())
        return f"<h4>{html.escape(self.headline)}</h4>{''.join(said)}"


def report(
    model: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
) -> Report:
    """Write a model's report as one HTML file: a summary for whoever decides, and then the detail.

    Parameters
    ----------
    model : fitted forest
        Or a pipeline or a search that ends in one. It must have one target.
    path : str or Path
        The file to write.
    X, y : table and target, optional
        The rows to judge it on. The training rows, which are the default, are judged out of bag.
    sample_weight, groups, exposure : array_like, optional
        As for `evaluate`.

    Returns
    -------
    Report
        The summary, as text or for a notebook.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.SteadyForestRegressor(30, random_state=0).fit(X[["bmi"]], y)
    >>> sf.report(model, "diabetes.html").findings["What it predicts"]
    "The expected 'target', which is 152 on average. It uses 1 column."
    """
    check_out_of_bag(model, X, y)
    model, X = last_step(model, X)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        evaluation = evaluation_of(model, X, y, sample_weight, groups, exposure)
        if evaluation.model.target.n_outputs > 1:
            raise ValueError("A report is for a model of one target.")
        warn_of_leaks(evaluation.dataset)
        result = Result.of(evaluation, in_full=True)
        evaluated = Evaluated(evaluation, result, _as_frame(evaluation.dataset), "", None)
        evaluated = evaluated.in_time_order(method_of(model), [], None, True).with_risks()
    notices = {
        str(it.message): it.category for it in caught if issubclass(it.category, UserWarning)
    }
    for said, category in notices.items():
        notify(said, category)
    passed_on = without_data(list(notices), [evaluation.model])
    page = model_page(model.get_params(deep=False), evaluated, notices=passed_on)
    page.write(file := expanded(path))
    assert isinstance(page.verdict, dict)
    return Report(file, page.headline, page.verdict)


def _as_frame(dataset: Dataset) -> pd.DataFrame:
    schema, columns = dataset.schema, {}
    for j, cells in enumerate(dense_floats(dataset.matrix[:, : schema.n_columns]).T):
        known = np.flatnonzero(~np.isnan(cells))
        columns[schema.name(j)] = pd.Series(values_as_given(schema, j, cells[known]), known)
    return pd.DataFrame(columns, pd.RangeIndex(dataset.n_rows))
