"""shap's TreeExplainer, taking a frame's columns by name as `predict` does.

shap itself drops the names, and would credit each value to whichever column stands in its place.
This module is imported only while shap is building an explainer of one of our models.
"""

from typing import Any

import numpy as np
import pandas as pd
import shap

from steadyforest.data.frames import in_schema_order
from steadyforest.data.matrix import conform
from steadyforest.data.schema import Schema


class TreeExplainer(shap.TreeExplainer):
    """Values come in the order of the frame that was given. A spare column gets 0."""

    schema: Schema

    def shap_values(self, X: Any, *args: Any, **options: Any) -> Any:
        return self._by_name(super().shap_values, X, 1, args, options)

    def shap_interaction_values(self, X: Any, *args: Any, **options: Any) -> Any:
        return self._by_name(super().shap_interaction_values, X, 2, args, options)

    def _by_name(self, explain: Any, X: Any, n_column_axes: int, args: Any, options: Any) -> Any:
        is_row = isinstance(X, pd.Series)
        frame = X.to_frame().T.infer_objects() if is_row else X
        if not isinstance(frame, pd.DataFrame):
            return explain(X, *args, **options)
        values = explain(np.ascontiguousarray(conform(frame, self.schema)), *args, **options)
        places = frame.columns.get_indexer(in_schema_order(frame, self.schema).columns)
        for axis in range(1, 1 + n_column_axes):
            placed = np.zeros((*values.shape[:axis], frame.shape[1], *values.shape[axis + 1 :]))
            placed.swapaxes(0, axis)[places] = values.swapaxes(0, axis)
            values = placed
        return values[0] if is_row else values


def match_by_name(explainer: Any, schema: Schema) -> None:
    """Make an explainer that is being built follow the schema's names."""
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
    explainer.schema = schema
