"""Treatment effects, competing risks, multiple imputation, interactions and novelty, where the
truth is known. `rows` needs EconML.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import steadyforest as sf


def expit(x):
    return 1 / (1 + np.exp(-x))


def repeated(one, n_times, *more):
    def quietly(seed):
        with warnings.catch_warnings(action="ignore"):
            return one(seed, *more)

    return np.array(Parallel(-1)(delayed(quietly)(seed) for seed in range(n_times)), float)


def study(seed, design, n=1000):
    """Return X, the outcome, the treatment, the groups, the rows' effects and their true mean."""
    rng = np.random.default_rng(seed)
    X, groups, shared = rng.normal(size=(n, 6)), None, 0
    chance = expit(0.7 * X[:, 0] - 0.4 * X[:, 1])
    treated = rng.random(n) < chance
    effects, mean = {
        "no effect": (np.zeros(n), 0),
        "step": (1.0 * (X[:, 2] > 0), 0.5),
        "smooth": (1 + X[:, 2] / 2 + X[:, 0] / 4, 1),
    }.get(design, (np.ones(n), 1))
    if design == "groups":
        groups = np.arange(n) // 5
        X[:, :2], treated = X[5 * groups, :2], treated[5 * groups]
        shared = rng.normal(size=n)[groups]
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 3] ** 2 / 2 + effects * treated
    return X, y + shared + rng.normal(size=n), treated, groups, effects, mean


def effects(repeats):
    def one(seed, design):
        X, y, treated, groups, _, mean = study(seed, design)
        found = sf.effect(X, y, treated, groups=groups)
        covers = found.low <= mean <= found.high
        return covers, found.estimate - mean, found.sampling_se, found.variation_p_value < 0.05

    for design in ("no effect", "groups", "step"):
        found = repeated(one, repeats, design)
        covers, bias, se, rejects = found.mean(axis=0)
        print(
            f"{design}: covers {covers:.1%}, bias {bias:.3f}, SE {se:.3f} (true "
            f"{found[:, 1].std():.3f}), finds variation {rejects:.1%}"
        )


def seeds(repeats):
    def one(seed, design):
        X, y, treated, groups, *_ = study(0, design)
        found = sf.effect(X, y, treated, groups=groups, random_state=seed)
        return found.estimate, found.seed_sd

    for design in ("step", "groups"):
        found = repeated(one, repeats // 4, design)
        print(f"{design}: seed SD {found[:, 1].mean():.4f}, refits {found[:, 0].std(ddof=1):.4f}")


def rows(repeats):
    def one(seed, design):
        from econml.dml import CausalForestDML

        X, y, treated, _, truth, _ = study(seed, design, 2000)
        theirs = CausalForestDML(
            discrete_treatment=True, n_estimators=500, n_jobs=1, random_state=0
        )
        guesses = sf.effect(X, y, treated).rows["effect"], theirs.fit(y, treated, X=X).effect(X)
        return [np.sqrt(np.mean(np.square(guess - truth))) for guess in guesses]

    for design in ("constant", "step", "smooth"):
        ours, theirs = repeated(one, max(repeats // 50, 2), design).mean(axis=0)
        print(f"{design}: RMSE of rows' effects {ours:.3f}, EconML's causal forest {theirs:.3f}")


def survival(repeats):
    times = np.array([0.5, 1, 2])

    def one(seed, late):
        rng, n = np.random.default_rng(seed), 4000 * (1 + late)
        X = rng.normal(size=(n + 2000, 5))
        rates = np.exp([0.7 * X[:, 0] - 1.2, 0.5 * X[:, 1] - 0.4 * X[:, 0] - 0.8])
        ends = np.vstack([rng.uniform(1, 6, len(X)), rng.exponential(1 / rates)])
        y = pd.DataFrame({"event": ends.argmin(axis=0), "time": ends.min(axis=0)})[:n]
        if late:
            y = y.assign(entry=rng.uniform(-0.2, 2, n).clip(0)).query("entry < time")
        model = sf.SurvivalForest(random_state=0).fit(X[y.index], y)
        alive = np.exp(-np.outer(rates.sum(axis=0), times))[n:]
        truth = (rates[0] / rates.sum(axis=0))[n:, None] * (1 - alive)
        errors = model.predict_cumulative_incidence(X[n:], times) - truth
        gaps = (model.predict_survival_function(X[n:], times) - alive).mean(axis=0)
        return np.sqrt(np.square(errors).mean()), abs(errors.mean(axis=0)).max(), abs(gaps).max()

    for late in (False, True):
        rmse, bias, gap = repeated(one, max(repeats // 25, 2), late).mean(axis=0)
        print(
            f"late entry {late}: RMSE of incidence {rmse:.3f}; its mean is off by {bias:.3f}, and "
            f"mean survival by {gap:.3f}, at the worst time"
        )


def imputation(repeats):
    def one(seed, curved):
        rng, n = np.random.default_rng(seed), 1000
        z, noise = rng.normal(size=n), rng.normal(size=(n, 3))
        x = (z**2 / 2 if curved else z / 2) + rng.normal(size=n)
        y = 0.5 * x + 0.5 * z + rng.normal(size=n)
        X = np.column_stack(
            [np.where(rng.random(n) < expit(y - y.mean() - 0.5), np.nan, x), z, y, noise]
        )
        slopes, errors = [], []
        for table in sf.ForestImputer(1, max_iter=1, random_state=seed).fit(X).draw(X):
            design = np.column_stack([table[:, :2], np.ones(n)])
            fit, squares, *_ = np.linalg.lstsq(design, y, rcond=None)
            slopes.append(fit[0])
            errors.append(np.sqrt(squares[0] / (n - 3) * np.linalg.inv(design.T @ design)[0, 0]))
        found = sf.pool(slopes, errors).iloc[0]
        return found["low"] <= 0.5 <= found["high"], found["estimate"], np.isnan(X[:, 0]).mean()

    for curved in (False, True):
        covers, slope, missing = repeated(one, repeats, curved).mean(axis=0)
        print(
            f"curved {curved}: {missing:.0%} missing; slope {slope:.3f} for 0.5; covers "
            f"{covers:.1%}"
        )


def pairs(repeats):
    def one(seed, kind, planted):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, 10))
        X[:, 1] = 0.7 * X[:, 0] + 0.7 * X[:, 1]
        y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] ** 2 / 2 + X[:, 3] + planted * X[:, 3] * X[:, 6]
        y += rng.logistic(size=2000) / 2
        model = kind(random_state=0).fit(X, y > 0 if "Classifier" in kind.__name__ else y)
        best = sf.interactions(model).iloc[0]
        new = rng.normal(size=(1000, 10))
        new[:, 1] = 0.7 * new[:, 0] + 0.7 * new[:, 1]
        outside = [
            sf.novelty(model, new + 10 * np.eye(10)[3] * k)["outside"].mean() for k in (0, 1)
        ]
        return best["strength"] > 0, (best["first"], best["second"]) == ("x3", "x6"), *outside

    for kind in (sf.SteadyForestRegressor, sf.BoostedForestClassifier):
        for planted in (0, 0.7):
            shown, leads, usual, far = repeated(one, repeats // 20, kind, planted).mean(axis=0)
            print(
                f"{kind.__name__}, planted {planted}: shows a pair {shown:.0%}, ours leads "
                f"{leads:.0%}; outside: {usual:.1%} of usual rows, {far:.1%} of far ones"
            )


SECTIONS = {it.__name__: it for it in (effects, seeds, rows, survival, imputation, pairs)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.sections:
        SECTIONS[name](arguments.repeats)
