"""shap's TreeExplainer, taking a frame's columns by name as `predict` does.

shap itself drops the names, and would credit each value to whichever column stands in its place.
This module is imported only while shap is building an explainer of one of our models.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd
import shap

from steadyforest.data.frames import in_schema_order
from steadyforest.data.matrix import validate_input
from steadyforest.model.forest import Model


class TreeExplainer(shap.TreeExplainer):
    """Values come in the order of the frame that was given. A spare column gets 0.

    They add up to the calibrated output, as those of `shap_values` do.
    """

    source: Model
    _explaining = False

    @property
    def expected_value(self) -> Any:
        """shap checks its own sums against the mean of the trees, before any calibration."""
        base = self._base
        is_building = sys._getframe(1).f_code.co_name == "__init__"  # noqa: SLF001
        if self._explaining or is_building or base is None or not self.source.calibration:
            return base
        return self.source.calibrated(np.reshape(base, (1, -1))).reshape(np.shape(base))[()]

    @expected_value.setter
    def expected_value(self, base: Any) -> None:
        self._base = base

    def shap_values(self, X: Any, *args: Any, **options: Any) -> Any:
        return self._by_name(super().shap_values, X, 1, args, options)

    def shap_interaction_values(self, X: Any, *args: Any, **options: Any) -> Any:
        return self._by_name(super().shap_interaction_values, X, 2, args, options)

    def _by_name(self, explain: Any, X: Any, n_column_axes: int, args: Any, options: Any) -> Any:
        is_row = isinstance(X, pd.Series)
        frame = X.to_frame().T.infer_objects() if is_row else X
        if not isinstance(frame, pd.DataFrame):
            values = self._calibrated(explain, np.atleast_2d(X), args, options)
            return values[0] if np.ndim(X) == 1 else values
        schema = self.source.schema
        values = self._calibrated(
            explain, np.ascontiguousarray(validate_input(frame, schema)), args, options
        )
        places = frame.columns.get_indexer(in_schema_order(frame, schema).columns)
        known = np.flatnonzero(places >= 0)  # A frame may lack an identifier.
        for axis in range(1, 1 + n_column_axes):
            placed = np.zeros((*values.shape[:axis], frame.shape[1], *values.shape[axis + 1 :]))
            placed.swapaxes(0, axis)[places[known]] = values.swapaxes(0, axis)[known]
            values = placed
        return values[0] if is_row else values

    def _calibrated(self, explain: Any, X: Any, args: Any, options: Any) -> Any:
        if self.source.calibration and self.model_output == "log_loss":
            raise ValueError("shap cannot explain a calibrated loss. Fit with calibrate=False.")
        self._explaining = True
        try:
            values, base = explain(X, *args, **options), np.ravel(self.expected_value)
        finally:
            self._explaining = False
        calibration, target = self.source.calibration, self.source.target
        if calibration is None:
            return values
        parts = values.reshape(len(values), -1, target.n_slots)
        return calibration.share_out(target, parts, base + parts.sum(1), base).reshape(values.shape)


def match_by_name(explainer: Any, model: Model) -> None:
    """Make an explainer that is being built follow the schema's names."""
    schema = model.schema
    background = getattr(explainer.masker, "feature_names", None)
    if background is not None:
        given = pd.DataFrame(columns=background)
        if not in_schema_order(given, schema).columns.equals(given.columns):
            raise ValueError(
                "shap reads background data by position, and these columns are not in the order "
                "of training. Give it background[model.feature_names_in_]."
            )
    if type(explainer) is shap.TreeExplainer:
        explainer.__class__ = TreeExplainer
    if model.calibration and not isinstance(explainer, TreeExplainer):
        raise ValueError("Only shap's own TreeExplainer can follow a calibration. Use that one.")
    explainer.source = model
