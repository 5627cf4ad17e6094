"""Deviance explained on simulated books of insurance policies, beside a tuned LightGBM.

    python benchmarks/claims.py

LightGBM's leaves, least leaf and rounds are chosen by five-fold cross-validation. All models are
scored on 200,000 new policies.
"""

import argparse
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import d2_tweedie_score

import steadyforest as sf

SIZES, RATES, N_NEW = (5000, 20_000, 100_000), (0.02, 0.2), 200_000
POWERS = {"frequency": 1.0, "premium": 1.5}


def book(n_rows: int, rate: float, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return policies, and their exposure, outcomes and true means. Two columns are noise."""
    rng = np.random.default_rng(seed)
    age, power, region = (
        rng.uniform(18, 85, n_rows),
        rng.gamma(6, 15, n_rows),
        rng.integers(12, size=n_rows),
    )
    X = pd.DataFrame({"age": age.round(), "power": power.round(), "region": pd.Categorical(region)})
    X["density"], X["bonus"] = rng.lognormal(5, 1.5, n_rows), rng.integers(10, size=n_rows)
    X["diesel"], X["noise"] = rng.random(n_rows) < 0.4, rng.normal(size=n_rows)
    logs = 1.1 * np.exp((18 - age) / 8) + 0.3 * (age > 75) + 0.004 * power - 0.08 * X["bonus"]
    logs += (
        0.12 * np.log(X["density"]) + 0.25 * np.sin(2.0 * region) + 0.5 * (age < 30) * (power > 110)
    )
    frequency, years = (
        rate * np.exp(logs) / np.exp(logs).mean(),
        rng.uniform(0.1, 1.6, n_rows).clip(max=1),
    )
    claims, severity = rng.poisson(frequency * years), 1500 * np.exp(0.003 * (power - 90))
    outcomes = {
        "years": years,
        "frequency": claims,
        "premium": rng.gamma(0.8 * claims, severity / 0.8),
    }
    return X, pd.DataFrame(
        outcomes | {"true frequency": frequency, "true premium": frequency * severity}
    )


def tuned_lightgbm(X: pd.DataFrame, y: pd.Series, years: pd.Series, power: float) -> object:
    import lightgbm

    objective, best = "poisson" if power == 1 else "tweedie", (np.inf, {}, 0)
    scale = y.sum() / years.sum()
    data = lightgbm.Dataset(
        X, y / years / scale, weight=years, params={"feature_pre_filter": False, "verbose": -1}
    )
    for leaves, least in product((2, 4, 12), (50, 300)):
        settings = {"objective": objective, "num_leaves": leaves, "min_data_in_leaf": least}
        settings |= {"learning_rate": 0.08, "verbose": -1, "num_threads": 2}
        stop = [lightgbm.early_stopping(30, verbose=False)]
        curve = next(
            iter(lightgbm.cv(settings, data, 800, stratified=False, callbacks=stop).values())
        )
        best = min(best, (curve[-1], settings, len(curve)), key=lambda it: it[0])
    booster = lightgbm.train(best[1], data, best[2])
    return lambda new: booster.predict(new) * scale


def ours(stem: str, X: pd.DataFrame, y: pd.Series, years: pd.Series, power: float) -> object:
    model = getattr(sf, f"{stem}ForestRegressor")(random_state=0, n_jobs=2)
    return model.fit(X, y, exposure=years).predict


def measure(n_rows: int, rate: float, target: str, seed: int, methods: list[str]) -> dict:
    (X, known), (new, later) = book(n_rows, rate, seed), book(N_NEW, rate, 1000 + seed)
    y, years, power = known[target], known["years"], POWERS[target]

    def explained(predictions: np.ndarray) -> float:
        rates = later[target] / later["years"]
        return d2_tweedie_score(rates, predictions, sample_weight=later["years"], power=power)

    line = {"target": target, "rows": n_rows, "rate": rate, "seed": seed}
    line |= {"truth": explained(later[f"true {target}"])}
    line |= {"mean": explained(np.full(N_NEW, y.sum() / years.sum()))}
    for method in methods:
        start = time.perf_counter()
        predict = (
            tuned_lightgbm(X, y, years, power)
            if method == "LightGBM"
            else ours(method, X, y, years, power)
        )
        line |= {f"{method} s": time.perf_counter() - start, method: explained(predict(new))}
        line[f"{method} total"] = predict(X) @ years / y.sum()
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["LightGBM", "Boosted", "Steady"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = product(SIZES, RATES, POWERS, range(arguments.repeats))
    table = pd.DataFrame([measure(*case, arguments.methods) for case in cases])
    print(
        table.drop(columns="seed").groupby(["target", "rows", "rate"]).mean().round(4).to_string()
    )
    gains = table[arguments.methods].sub(table["mean"], axis=0)
    print("Least gain over the mean:", gains.min().round(4).to_dict())


if __name__ == "__main__":
    main()
