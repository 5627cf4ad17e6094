"""Numbers as a target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.text import figure
from steadyforest.data.markers import refuse_markers
from steadyforest.data.task import Task, deviations_of, within_limit
from steadyforest.kernels.arrays import Floats, power_of_two


@dataclass(frozen=True)
class Regression(Task):
    """Numbers."""

    task = "regression"
    criteria = ("squared_error", "friedman_mse", "absolute_error", "poisson")
    score_name, loss_name = "r2", "root_mean_squared_error"

    @classmethod
    def encode(cls, given: Any, n_rows: int) -> tuple[Task, Floats]:
        from steadyforest.tasks.targets import encode_values, read_outputs

        outputs, name, said = read_outputs(given, n_rows)
        return within_limit(cls(len(outputs), name=name), said), encode_values(outputs, said)

    @classmethod
    def check_for_training(cls, y: Floats, given: Any) -> None:
        refuse_markers(y, given)

    def restore(self, y: Floats) -> NDArray[Any]:
        return self.decide(y.T)

    def decide(self, outputs: Floats) -> NDArray[Any]:
        return outputs[:, 0] if self.n_outputs == 1 else outputs

    def score(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        unit = power_of_two(np.abs(truth).max())
        errors = np.average(np.square((truth - self.decide(outputs)) / unit), 0, weights)
        values = (truth - truth[0]) / unit
        spread = np.average(np.square(values - np.average(values, 0, weights)), 0, weights)
        return float(
            np.where(spread > 0, 1 - errors / np.where(spread > 0, spread, 1), errors == 0).mean()
        )

    def error(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        errors = truth - self.decide(outputs)
        unit = power_of_two(np.abs(errors).max())
        return float(np.sqrt(np.average(np.square(errors / unit), 0, weights).mean()) * unit)

    def perfect_outputs(self, y: Floats) -> Floats:
        return y.T

    def noise_reference(self, truth: Any, outputs: Floats, weights: Floats | None) -> Floats:
        values = outputs if truth is None else truth.reshape(-1, outputs.shape[1])
        return deviations_of(values, weights)

    def winsorized(self, y: Floats) -> Floats:
        low, high = np.quantile(y, [0.25, 0.75], axis=1, keepdims=True)
        reach = np.where(high > low, 3 * (high - low), np.inf)  # Tukey's outer fences
        y = np.clip(y, low - reach, high + reach)
        return y if len(y) == 1 else y / np.where(y.T.std(axis=0) > 0, y.T.std(axis=0), 1)[:, None]

    def output_names(self) -> list[Any]:
        if self.n_outputs == 1:
            return [self.name or "y"]
        return [f"y{output}" for output in range(self.n_outputs)]

    def summary(self, truth: Any) -> str:
        return f"from {figure(truth.min())} to {figure(truth.max())}"
