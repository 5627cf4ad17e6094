"""Following `pos_label` where one of scikit-learn's tools has renumbered the classes.

`VotingClassifier`, stacking and `cross_val_predict` fit their parts to the classes 0 and 1, and do
not say so. The only trace is the encoder among the caller's variables.
"""

import traceback
from types import FrameType
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelEncoder

_ENCODING = ("ensemble._voting", "ensemble._stacking", "model_selection._validation")
_IN_A_WORKER = ("_fit_single_estimator", "_fit_and_predict")


def original_labels(y: Any) -> list[Any] | None:
    """Return the two labels that 0 and 1 stand for, if the caller of `fit` renumbered them."""
    if not isinstance(y, np.ndarray) or y.dtype.kind != "i" or not np.isin(y, (0, 1)).all():
        return None
    frames = [it for it, _ in traceback.walk_stack(None) if _module(it).startswith("sklearn.")]
    callers = [it for it in frames if _module(it).endswith(_ENCODING)]
    for variables in (frame.f_locals for frame in callers):
        for one in [*variables.values(), *getattr(variables.get("self"), "__dict__", {}).values()]:
            if isinstance(one, LabelEncoder) and one.classes_.tolist() != [0, 1]:
                return one.classes_.tolist()
    is_cut_off = not any(it.f_code.co_name in ("fit", "cross_val_predict") for it in callers)
    if is_cut_off and any(frame.f_code.co_name in _IN_A_WORKER for frame in frames):
        raise ValueError(
            "scikit-learn may have renumbered the classes, and with several jobs pos_label cannot "
            "follow that. Give that tool n_jobs=1, or make y True for the positive class and leave "
            "pos_label out."
        )
    return None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
