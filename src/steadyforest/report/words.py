"""A model's result in plain words, for the terminal and the report alike."""

import math
from typing import NamedTuple

from steadyforest.evaluation.metrics import metric_for, no_skill
from steadyforest.evaluation.rows import Evaluation
from steadyforest.noise.seed_noise import SeedNoise, noise_in

_NAMES = {"r2": "R²"}


def about(count: float) -> str:
    """Write a forecast to the two digits that it is good for."""
    return f"{float(f'{count:.2g}'):,.0f}"


class Result(NamedTuple):
    noise: SeedNoise
    baseline: float  # the score without skill
    baseline_name: str

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Result":
        target = evaluation.model.target
        baseline = no_skill(evaluation.judged(evaluation.tally())[1], metric_for(target))
        return cls(noise_in(evaluation), baseline, target.baseline_name)

    @property
    def score_name(self) -> str:
        name = _NAMES.get(self.noise.metric, self.noise.metric)
        return f"out-of-bag {name}" if self.noise.out_of_bag else f"{name} on new rows"

    def score(self, value: float) -> str:
        return f"{value:.2%}" if self.noise.metric == "accuracy" else f"{value + 1e-12:.4f}"

    def spread(self, value: float) -> str:
        return f"{100 * value:.2f} points" if self.noise.metric == "accuracy" else f"{value:.4f}"

    @property
    def steadiness(self) -> str:
        noise = self.noise
        if math.isnan(noise.churn):
            whose = "target's" if noise.metric == "r2" else "risks'"
            return f"a prediction's seed SE is {noise.relative_se:.2%} of the {whose} SD"
        return f"another seed would change the label of about {noise.churn:.2%} of new rows"

    def sentences(self) -> list[str]:
        noise, gain = self.noise, self.noise.score - self.baseline
        judgement = "clearly" if gain > 2 * noise.sampling_se else "not clearly"
        advice = ""
        if noise.trees_needed() > 1.1 * noise.n_trees:
            advice = f" About {about(noise.trees_needed())} trees would bring that down to 1%."
        return [
            f"The model is {judgement} better than guessing: its {self.score_name} "
            f"is {self.score(noise.score)}, against {self.score(self.baseline)} for "
            f"{self.baseline_name}.",
            f"The seed moves that score by about {self.spread(noise.score_sd)} (one SD). Having "
            f"only these rows to score on adds a sampling error of {self.spread(noise.sampling_se)}"
            ", which more trees cannot remove.",
            f"With {noise.n_trees:,} trees, {self.steadiness}.{advice}",
        ]
