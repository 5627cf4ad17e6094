"""`steadyforest predict` and `export`: putting a saved model to use."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from steadyforest.cli.options import (
    Ids,
    Jobs,
    ModelFile,
    Out,
    Positive,
    Reading,
    TableFile,
    Threshold,
    flag,
    several,
)
from steadyforest.present.terminal import notice


@dataclass(frozen=True)
class Extras:
    probabilities: Annotated[
        bool, flag("Add each class's probability.", None, "--probabilities")
    ] = False
    seed_noise: Annotated[
        bool, flag("Add each row's seed SE and flip probability.", None, "--seed-noise")
    ] = False
    novelty: Annotated[
        bool, flag("Add whether each row lies outside the training rows.", None, "--novelty")
    ] = False
    reasons: Annotated[
        int | None, flag("Add each row's leading columns, and how steady they are.", "N")
    ] = None
    positive: Positive = None
    threshold: Threshold = None
    quantiles: Annotated[
        list[str] | None, flag("Add quantiles, for a quantile forest.", "0.05,0.95")
    ] = None
    interval: Annotated[
        float | None, flag("Add a prediction interval of this coverage, such as 0.9.", "SHARE")
    ] = None
    exposure: Annotated[
        str | None, flag("Predict each row's total over this exposure, not one unit.", "COLUMN")
    ] = None
    times: Annotated[
        list[str] | None, flag("Add the survival, and each cause's risk, at these times.", "T,T")
    ] = None

    def check(self, model: Any) -> None:
        from steadyforest.model.fitted import fitted_forest
        from steadyforest.training.quantiles import FittedQuantiles
        from steadyforest.training.survival import FittedSurvival

        fitted = fitted_forest(model)
        for option, given, applies in (
            ("--probabilities", self.probabilities, fitted.target.has_classes),
            ("--positive", self.positive is not None, fitted.target.has_classes),
            ("--threshold", self.threshold is not None, fitted.target.has_classes),
            ("--quantiles", self.quantiles, isinstance(fitted, FittedQuantiles)),
            ("--interval", self.interval is not None, hasattr(model, "predict_interval")),
            ("--exposure", self.exposure, fitted.target.exposure),
            ("--times", self.times, isinstance(fitted, FittedSurvival)),
        ):
            if given and not applies:
                raise ValueError(f"{option} does not apply to this {fitted.name}.")

    def columns(self, model: Any, X: Any, exposure: Any = None) -> dict[str, Any]:
        from steadyforest.analysis.noise.seed_noise import seed_noise
        from steadyforest.data.exposure import encode_exposure
        from steadyforest.model.fitted import fitted_forest

        fitted = fitted_forest(model)
        target, n_outputs = fitted.target, fitted.target.n_outputs
        suffixes = [""] if n_outputs == 1 else [f"_{k}" for k in range(n_outputs)]
        found = {"prediction": model.predict(X)}
        if self.seed_noise:
            rows = seed_noise(model, X).rows
            wanted = ["prediction", "seed_se", "flip_probability"][: 2 + target.has_classes]
            found = {name: rows[name].to_numpy() for name in wanted}
        columns = {
            name + suffix: values.reshape(len(X), -1)[:, k]
            for name, values in found.items()
            for k, suffix in enumerate(suffixes)
        }

        if exposure is not None:
            columns["total"] = columns["prediction"] * encode_exposure(exposure, len(X))

        def add(prefix: str, names: list[Any], values: Any) -> None:
            columns.update(zip([f"{prefix}{name}" for name in names], values.T, strict=True))

        if self.probabilities:
            add("probability_", target.output_names(), fitted.outputs(fitted.validate_input(X)))
        if levels := several(self.quantiles):
            add("quantile_", levels, model.predict(X, quantiles=levels))
        if self.interval is not None:
            add(
                "",
                ["lower", "upper"],
                fitted.intervals(fitted.validate_input(X), self.interval, exposure),
            )
        if times := several(self.times):
            add("survival_", times, model.predict_survival_function(X, times))
            for cause in model.causes_ if len(model.causes_) > 1 else ():
                add(
                    f"incidence_{cause}_",
                    times,
                    model.predict_cumulative_incidence(X, times, cause),
                )
        if self.novelty:
            from steadyforest.analysis.validation.novelty import novelty

            far = novelty(model, X).rename(columns={"column": "outside_by"})
            columns |= {name: far[name].to_numpy() for name in far.columns}
        if self.reasons is not None:
            from steadyforest.cli.outputs import reason_columns

            columns |= reason_columns(model, X, self.reasons)
        return columns


def predict(
    model: ModelFile,
    file: TableFile,
    extras: Extras,
    reading: Reading,
    out: Out = None,
    ids: Ids = None,
    jobs: Jobs = -1,
) -> None:
    """Predict each row of a table, as CSV. Columns are found by name, and others are ignored."""
    import pandas as pd

    from steadyforest.cli.inputs import model_columns, read_for_model
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.cli.roles import exposure_in
    from steadyforest.cli.scores import decide_as, load_to_predict
    from steadyforest.io.tables.options import find_column
    from steadyforest.model.fitted import fitted_forest
    from steadyforest.tasks.classification import decision_in_words

    check_writable([out], [model, file])
    estimator = load_to_predict(model, jobs)
    fitted = fitted_forest(estimator)
    extras.check(estimator)
    decide_as(estimator, extras.positive, extras.threshold)
    if (target := fitted_forest(estimator).target).threshold is not None:
        notice(f"The prediction is {decision_in_words(target)}.")
    schema = fitted.schema
    also: dict[str, Any] = dict.fromkeys(ids or (), "text")
    also |= {extras.exposure: "number"} if extras.exposure else {}
    table = read_for_model(file, schema, reading, also, "kept")
    if target.exposure and not extras.exposure:
        notice(
            f"Each prediction is for one unit of {target.exposure!r}. For totals, add --exposure."
        )
    exposure = exposure_in(table, extras.exposure) if len(table) else extras.exposure and 1.0
    passed = table[[find_column(table, name) for name in ids or ()]]
    X = model_columns(table, schema)
    # Without rows, one of gaps alone gives the header.
    result = pd.DataFrame(extras.columns(estimator, X if len(X) else X.reindex([0]), exposure))
    write_rows(passed, result[: len(X)], out)


def export(
    model: ModelFile,
    out: Annotated[
        Path | None, flag("The ONNX file. By default the model's name, with .onnx.", "FILE")
    ] = None,
) -> None:
    """Convert a saved model to ONNX."""
    from steadyforest import load, to_onnx
    from steadyforest._utils.files import replacing
    from steadyforest.cli.outputs import check_writable, keeping_a_copy

    is_named, out = out is not None, out or model.with_suffix(".onnx")
    check_writable([out], [model])
    converted = to_onnx(load(model))
    with nullcontext() if is_named else keeping_a_copy(out), replacing(out) as file:
        file.write(converted.SerializeToString())
    inputs, outputs = converted.graph.input, converted.graph.output
    takes = "one matrix, X" if len(inputs[0].type.tensor_type.shape.dim) == 2 else "columns by name"
    notice(f"Wrote {out}. It takes {takes}, and gives {', '.join(it.name for it in outputs)}.")
