"""A paragraph for the methods section of a paper, and its references."""

import math
import re
from inspect import signature
from typing import Any

import numpy as np

import steadyforest
from steadyforest.data.matrix import is_sparse
from steadyforest.data.task import Task
from steadyforest.model.bags import Bags, count_units
from steadyforest.model.boosting import Boosting
from steadyforest.model.evaluation import Evaluation
from steadyforest.present.report.page import Block
from steadyforest.tasks.amounts import Amounts
from steadyforest.training.survival import FittedSurvival

_REFERENCES = {
    "Aalen and Johansen, 1978": "Aalen, O. O. and Johansen, S. (1978). An empirical transition "
    "matrix for non-homogeneous Markov chains based on censored observations. Scandinavian Journal "
    "of Statistics, 5, 141–150.",
    "Agarwal et al., 2022": "Agarwal, A., Tan, Y. S., Ronen, O., Singh, C. and Yu, B. (2022). "
    "Hierarchical shrinkage: improving the accuracy and interpretability of tree-based models. "
    "Proceedings of the 39th International Conference on Machine Learning.",
    "Breiman, 1996": "Breiman, L. (1996). Bagging predictors. Machine Learning, 24, 123–140.",
    "Breiman, 2001": "Breiman, L. (2001). Random forests. Machine Learning, 45, 5–32.",
    "Breiman et al., 1984": "Breiman, L., Friedman, J. H., Olshen, R. A. and Stone, C. J. (1984). "
    "Classification and Regression Trees. Wadsworth.",
    "Crump et al., 2009": "Crump, R. K., Hotz, V. J., Imbens, G. W. and Mitnik, O. A. (2009). "
    "Dealing with limited overlap in estimation of average treatment effects. Biometrika, 96, "
    "187–199.",
    "Fernandes et al., 2013": "Fernandes, P., Lopes, L., Normey, S. and Ruiz, D. (2013). "
    "Stochastic aware random forests.",
    "Friedman, 2001": "Friedman, J. H. (2001). Greedy function approximation: a gradient boosting "
    "machine. Annals of Statistics, 29, 1189–1232.",
    "Geurts et al., 2006": "Geurts, P., Ernst, D. and Wehenkel, L. (2006). Extremely randomized "
    "trees. Machine Learning, 63, 3–42.",
    "Hothorn and Lausen, 2003": "Hothorn, T. and Lausen, B. (2003). On the exact distribution of "
    "maximally selected rank statistics. Computational Statistics and Data Analysis, 43, 121–137.",
    "Ishwaran et al., 2008": "Ishwaran, H., Kogalur, U. B., Blackstone, E. H. and Lauer, M. S. "
    "(2008). Random survival forests. Annals of Applied Statistics, 2, 841–860.",
    "Lopes, 2019": "Lopes, M. E. (2019). Estimating the algorithmic variance of randomized "
    "ensembles via the bootstrap. Annals of Statistics, 47, 1088–1112.",
    "Meinshausen, 2006": "Meinshausen, N. (2006). Quantile regression forests. Journal of Machine "
    "Learning Research, 7, 983–999.",
    "Nie and Wager, 2021": "Nie, X. and Wager, S. (2021). Quasi-oracle estimation of heterogeneous "
    "treatment effects. Biometrika, 108, 299–319.",
    "Robins et al., 1994": "Robins, J. M., Rotnitzky, A. and Zhao, L. P. (1994). Estimation of "
    "regression coefficients when some regressors are not always observed. Journal of the American "
    "Statistical Association, 89, 846–866.",
    "Rodríguez et al., 2006": "Rodríguez, J. J., Kuncheva, L. I. and Alonso, C. J. (2006). "
    "Rotation forest: a new classifier ensemble method. IEEE Transactions on Pattern Analysis and "
    "Machine Intelligence, 28, 1619–1630.",
    "Strobl et al., 2008": "Strobl, C., Boulesteix, A.-L., Kneib, T., Augustin, T. and Zeileis, A. "
    "(2008). Conditional variable importance for random forests. BMC Bioinformatics, 9, 307.",
    "Wager, 2024": "Wager, S. (2024). Sequential validation of treatment heterogeneity. "
    "arXiv:2405.05534.",
}
# By the estimator's name, less Classifier or Regressor. Any other is a random forest.
_METHODS = {
    "Bagging": "bagged trees (Breiman, 1996)",
    "BoostedForest": "an ensemble of independently bagged (Breiman, 1996) chains of "
    "gradient-boosted trees (Friedman, 2001)",
    "DecisionTree": "a decision tree (Breiman et al., 1984)",
    "ExtraTrees": "extremely randomized trees (Geurts et al., 2006)",
    "ObliqueForest": "a random forest (Breiman, 2001) whose trees may also split on linear "
    "combinations of predictors (after Rodríguez et al., 2006)",
    "QuantileForest": "a quantile regression forest (Meinshausen, 2006)",
    "SARF": "a stochastic aware random forest (Fernandes et al., 2013)",
    "SurvivalForest": "a random survival forest (Ishwaran et al., 2008) that splits by log-rank "
    "scores (Hothorn and Lausen, 2003)",
}
_ALWAYS_TOLD = ("max_features", "min_samples_leaf")
_NEVER_TOLD = ("random_state", "n_jobs", "verbose", "oob_score", "warm_start")


def methods_section(
    training: Evaluation,
    evaluation: Evaluation,
    parameters: dict[str, Any],
    conditional: bool,
    with_dependence: bool,
) -> list[Block]:
    fitted = training.fitted
    model, name, bags = fitted.model, fitted.name, fitted.model.bags
    stem = name.removesuffix("Classifier").removesuffix("Regressor")
    stem = "SteadyForest" if stem == "BoostedForest" and not model.boosting else stem
    rows = f"{bags.n_rows:,} observations of " if bags else ""
    sentences = [
        f"We modelled {model.target.subject} from "
        f"{rows}{model.schema.n_columns - len(model.schema.left_out):,} predictors with "
        f"{_METHODS.get(stem, 'a random forest (Breiman, 2001)')}, using {name} in steadyforest "
        f"{steadyforest.__version__} (number of {model.units_in_words} {model.n_members:,}, seed "
        f"{model.seed}).",
        _on_data(training),
        _on_loss(model.target),
        _on_hazards(fitted) if isinstance(fitted, FittedSurvival) else "",
        f"From the dates, text and categories among them, {len(model.schema.parts):,} further "
        "predictors were derived; scores of text were cross-fitted ridge regressions."
        if model.schema.text and model.schema.derived
        else f"From these, {len(model.schema.parts):,} further predictors were derived."
        * bool(model.schema.derived),
        _on_bags(bags, model.units_in_words[:-1]) if bags else "",
        _on_boosting(model.boosting) if model.boosting else "",
        _on_mixture(model.mixture) if model.mixture and not model.boosting else "",
        "Leaf values were refitted on all observations and shrunk toward those of the nodes above "
        "(after Agarwal et al., 2022)." * (model.smoothing is not None),
        "The mean of the trees was calibrated out of bag." * (model.calibration is not None),
        f"The settings were {_settings(name, parameters)}, and otherwise the defaults.",
        "Performance was estimated out of bag, each observation being predicted by the trees that "
        "were not grown on it."
        if evaluation.out_of_bag
        else f"Errors were correlated in time, so performance was estimated on the "
        f"{len(evaluation.rows):,} observations with {evaluation.later}, by a forest fitted to the "
        "earlier ones."
        if evaluation.later
        else f"Performance was estimated on a test set of {len(evaluation.rows):,} observations.",
        f"These had {fitted.provenance.test_after.replace('=', ' after ')}, and were not fitted."
        if fitted.provenance and fitted.provenance.test_after and not evaluation.out_of_bag
        else "",
        _on_intervals(evaluation),
        "Variation due to the random seed was estimated from the disagreement between trees (after "
        "Lopes, 2019); it does not include sampling error.",
        "Predictors were ranked by "
        + (
            "conditional permutation importance (after Strobl et al., 2008)"
            if conditional
            else "permutation importance (Breiman, 2001)"
        )
        + ", which is descriptive and not a test.",
        "Their effects were examined by partial dependence (Friedman, 2001)." * with_dependence,
    ]
    return with_references(" ".join(filter(None, sentences)))


def with_references(paragraph: str) -> list[Block]:
    return [paragraph, *(full for cited, full in _REFERENCES.items() if cited in paragraph)]


def _on_data(training: Evaluation) -> str:
    """Describe the outcomes, the gaps and what was left out, if these are the training rows."""
    dataset, origin, schema = training.dataset, training.fitted.provenance, training.model.schema
    left_out = re.findall(
        r"Left out ([\d,]+) of [\d,]+ rows that have no (.+?)\.$",
        "\n".join(origin.notices if origin else ()),
        re.MULTILINE,
    )
    said = [f"We excluded {count} observations that lacked {name}." for count, name in left_out]
    if ids := [schema.name(j) for j in sorted(schema.left_out)]:
        said.append(f"Identifiers were not used ({', '.join(ids)}).")
    if not training.out_of_bag:
        return " ".join(said)
    y = dataset.y if dataset.exposure is None else dataset.totals[None]
    said.insert(0, f"The outcomes were: {dataset.target.summary(dataset.target.restore(y))}.")
    used = np.setdiff1d(np.arange(schema.n_columns), list(schema.left_out))
    cells = dataset.matrix[:, used]
    n_missing = np.isnan(cells.data if is_sparse(cells) else cells).sum()
    said.append(
        f"Of the predictors' values, {n_missing / math.prod(cells.shape):.1%} were missing; they "
        "were not imputed, and each split learned which way to send them."
        if n_missing
        else "No predictor had missing values."
    )
    return " ".join(said)


def _on_loss(target: Task) -> str:
    said = []
    if isinstance(target, Amounts):
        power = f" of power {target.power:g}" * (target.criterion == "tweedie")
        said.append(f"The loss was the {target.criterion.capitalize()} deviance{power}.")
    if target.exposure:
        said.append(f"Outcomes were taken per unit of {target.exposure}, and weighted by it.")
    return " ".join(said)


def _on_hazards(fitted: FittedSurvival) -> str:
    if fitted.hazards is None:
        return ""
    estimate = "Kaplan–Meier"
    if len(fitted.target.causes) > 1:
        estimate = "competing-risks (Aalen and Johansen, 1978)"
    return (
        f"Curves were {estimate} estimates under the forest's weights, with leaves of at least "
        f"{fitted.hazards.leaf_size} observations and hazards calibrated out of bag."
        + " Risk sets allowed for late entry."
        * bool(fitted.target.entry)
    )


def _on_intervals(evaluation: Evaluation) -> str:
    units = "observations" if evaluation.groups is None else "groups"
    how = "a bootstrap" if evaluation.model.target.scored_in_pairs else "the influence function"
    return (
        f"The 95% intervals of scores were based on {how}, with "
        f"{'periods of time' if evaluation.later else units} as the independent units."
    )


def _on_bags(bags: Bags, unit: str) -> str:
    sampling, grouped = bags.sampling, bags.groups is not None
    if not bags.leave_rows_out:
        return ""
    return (
        f"Each {unit} was grown on {sampling.n_draws:,} draws, "
        f"{'with' if sampling.replace else 'without'} replacement, from the "
        f"{count_units(sampling):,} {'groups, each kept whole' if grouped else 'observations'}."
        + f" Observations were found to belong together by {bags.found_by}, and each was judged "
        "only by trees that saw none of its group."
        * bool(bags.found_by)
        + " Observations were weighted." * (bags.sample_weight is not None)
    )


def _on_mixture(mixture: dict[str, float]) -> str:
    shares = {kind: weight / sum(mixture.values()) for kind, weight in mixture.items()}
    kinds = [f"{kind} {share:.0%}" for kind, share in shares.items() if share >= 0.005]
    return f"Each tree's kind was drawn at random ({', '.join(kinds)})."


def _settings(name: str, parameters: dict[str, Any]) -> str:
    defaults = signature(getattr(steadyforest, name)).parameters
    return ", ".join(
        f"{key}={value:g}" if isinstance(value, float) and value % 1 else f"{key}={value!r}"
        for key, value in parameters.items()
        if key in _ALWAYS_TOLD
        or (key not in _NEVER_TOLD and repr(value) != repr(defaults[key].default))
    )


def _on_boosting(plan: Boosting) -> str:
    plain = f", and {plan.n_plain} fully grown trees with {plan.plain_share:.0%} of its vote"
    return (
        f"A member held {plan.n_rounds:,} boosted trees of up to {plan.n_leaves} leaves at a "
        f"learning rate of {plan.rate:g}{plain * bool(plan.n_plain)}; these were chosen on "
        "held-out observations. Out-of-bag scores were extrapolated to the full number of members."
    )
