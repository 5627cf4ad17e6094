"""Exposure: the years insured, the people at risk, or whatever else a total grows in step with.

A target with exposure is learned for one unit of it, and each row counts by its exposure. Under a
Poisson loss that is the same as an offset of log(exposure).
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.checks import notify
from steadyforest._utils.text import figure, shown
from steadyforest.data.matrix import as_array
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats

FROM_FILE = "from_file"  # in a Series' attrs, if its index counts the rows below a file's header


def name_of(given: Any, otherwise: str) -> str:
    name = getattr(given, "name", None)
    return name if isinstance(name, str) and name else otherwise


def refuse_rows(
    faulty: NDArray[np.bool_], given: Any, rule: str, way_out: str, otherwise: str = "y"
) -> None:
    """Raise an error that names the column, and the first row that is marked."""
    if not faulty.any():
        return
    first = int(faulty.argmax())
    value = as_array(given).reshape(len(faulty), -1)[first, 0]
    label = given.index[first] if isinstance(given, pd.Series) else first
    place = f"at index {label}"
    if getattr(given, "attrs", {}).get(FROM_FILE):
        place = f"in row {label + 1} below the header"
    found = "nothing" if pd.isna(value) else figure(value) if isinstance(value, float) else value
    raise ValueError(
        f"{rule}, but {shown(name_of(given, otherwise))} has {found} {place} "
        f"({faulty.sum():,} such in all). {way_out}"
    )


def encode_exposure(given: Any, n_rows: int) -> Floats:
    try:
        exposure = pd.Series(np.atleast_1d(as_array(given)).ravel()).astype("Float64")
    except (TypeError, ValueError) as error:
        raise ValueError(f"exposure must hold numbers: {error}.") from None
    values = exposure.to_numpy(np.float64, na_value=np.nan)
    if np.ndim(given) and len(values) != n_rows:
        raise ValueError(f"exposure has shape {np.shape(given)}, but X has {n_rows} rows.")
    faulty, rule = ~((values >= 0) & (values < np.inf)), "An exposure must be 0 or more"
    refuse_rows(faulty, given, rule, "Correct or drop those rows.", "exposure")
    return np.broadcast_to(values, n_rows).copy()


def per_unit(y: Floats, weights: Floats | None, given: Any) -> tuple[Floats, Floats, Floats]:
    """Return the (n_outputs, n_rows) targets for one unit, their weights, and the exposure.

    A row with neither exposure nor a total tells nothing, and gets the weight 0.
    """
    exposure = encode_exposure(given, y.shape[1])
    weights = np.ones(len(exposure)) if weights is None else weights
    faulty = (exposure == 0) & y.any(axis=0) & (weights > 0)
    rule = "A row whose target is not 0 needs an exposure above 0"
    refuse_rows(
        faulty,
        given if np.ndim(given) else exposure,
        rule,
        "Correct or drop those rows.",
        "exposure",
    )
    if not (weights * exposure).any():
        raise ValueError("No row has an exposure above 0.")
    return y / np.where(exposure > 0, exposure, 1), weights * exposure, exposure


def check_exposure(target: Task, exposure: Any, weights: Any) -> None:
    """Refuse new rows whose targets may not be in the model's unit."""
    if target.exposure is None and exposure is not None:
        raise ValueError("The model was fitted without exposure. Leave it out here too.")
    if target.exposure is None or exposure is not None:
        return
    if weights is None:
        raise ValueError(
            f"The model predicts for one unit of {shown(target.exposure)}. Give these rows' "
            "exposure (--exposure), or else y for one unit with the exposure as sample_weight."
        )
    notify(f"No exposure was given, so y is taken to be for one unit of {shown(target.exposure)}.")
