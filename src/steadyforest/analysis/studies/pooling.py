"""Pooling the results from several imputed tables by Rubin's rules."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify, number
from steadyforest.tasks.intervals import LEVEL

_STEADY = 0.05  # the SD of a pooled SE between seeds, as a share of it


def pool(estimates: Any, standard_errors: Any, df: float | None = None) -> pd.DataFrame:
    """Combine an analysis of each table from `ForestImputer.draw` into one result (Rubin, 1987).

    A warning tells if more draws are needed to make the result steady.

    Parameters
    ----------
    estimates, standard_errors : array_like of shape (n_draws,) or (n_draws, n_quantities)
        What each table gave. Lists of Series, such as a regression's coefficients, keep their
        names.
    df : float, optional
        The degrees of freedom that the analysis would have on a complete table. Give it if that is
        small (Barnard and Rubin, 1999).

    Returns
    -------
    DataFrame
        For each quantity: the `estimate`, its `sampling_se`, its 95% interval from `low` to `high`,
        and the `p_value` against 0. `seed_sd` is how far another seed would move the estimate, and
        `missing_information` the share of its variance that is due to the gaps. With `draws_needed`
        another seed would move the SE by about 5% (von Hippel, 2020).

    Examples
    --------
    >>> import steadyforest as sf
    >>> pooled = sf.pool([0.50, 0.52, 0.48, 0.51, 0.49], [0.05] * 5)
    >>> pooled[["estimate", "sampling_se", "draws_needed"]].round(3)
       estimate  sampling_se  draws_needed
    0       0.5        0.053             4
    """
    from scipy.special import stdtr, stdtrit

    values, errors = (
        pd.DataFrame(it).reset_index(drop=True) for it in (estimates, standard_errors)
    )
    if set(errors.columns) == set(values.columns):
        errors = errors[values.columns]
    if values.shape != errors.shape or len(values) < 2:
        raise ValueError(
            "Give an estimate and a standard error from each of two or more tables, not "
            f"{values.shape} and {errors.shape}."
        )
    found, spread, n_draws = values.to_numpy(float), errors.to_numpy(float), len(values)
    if not (np.isfinite(found).all() and np.isfinite(spread).all() and (spread > 0).all()):
        raise ValueError("The estimates must be finite, and their standard errors above 0.")
    mean, between = found.mean(axis=0), found.var(axis=0, ddof=1)
    total = np.square(spread).mean(axis=0) + (1 + 1 / n_draws) * between
    share = (1 + 1 / n_draws) * between / total
    per_freedom = np.maximum(share**2 / (n_draws - 1), 1e-12)
    if df is not None:
        df = number("df", df, 1)
        per_freedom += (df + 3) / ((df + 1) * df * (1 - share))
    error, needed = np.sqrt(total), np.ceil(1 + (share / _STEADY) ** 2 / 2).clip(2).astype(int)
    reach = error * stdtrit(1 / per_freedom, (1 + LEVEL) / 2)
    if needed.max() > n_draws:
        notify(
            f"With {n_draws} draws, another seed would noticeably change the standard errors. "
            f"About {needed.max()} would make them steady."
        )
    table = {"estimate": mean, "sampling_se": error, "low": mean - reach, "high": mean + reach}
    table["p_value"] = 2 * stdtr(1 / per_freedom, -np.abs(mean) / error)
    table |= {"seed_sd": np.sqrt(between / n_draws), "missing_information": share}
    return pd.DataFrame(table | {"draws_needed": needed}, values.columns)
