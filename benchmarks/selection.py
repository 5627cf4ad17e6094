"""The error rate, power and steadiness of `sf.select`, beside Boruta.

    pip install -e ".[bench]"
    python benchmarks/selection.py

A column is false if it is independent of every cause. Times are processor seconds on one thread.
"""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from simulations import SIMULATIONS, Simulated

import steadyforest as sf


def drawn(name: str, run: int, effect: float = 1) -> Simulated:
    return SIMULATIONS[name](np.random.default_rng([run, int(effect)]), effect)


def ours(data: Simulated, seed: int) -> tuple[pd.DataFrame, float]:
    began = time.process_time()
    found = sf.select(data.X, data.y, groups=data.groups, random_state=seed, n_jobs=1)
    return found.loc[[f"x{j}" for j in range(len(found))]], time.process_time() - began


def scored(data: Simulated, selected: Any) -> dict[str, float]:
    selected = np.asarray(selected)
    rate = selected[~data.related].sum() / max(selected.sum(), 1)
    return {"causes": selected[data.causes].sum(), "false rate": rate}


def signal(name: str, run: int) -> dict[str, float]:
    data = drawn(name, run)
    found, seconds = ours(data, 2 * run)
    figures = scored(data, found["selected"]) | {"seconds": seconds}
    if data.X.shape[1] > 1000:
        tests = stats.ttest_ind(data.X[data.y == 0], data.X[data.y == 1])
        by_t = stats.false_discovery_control(tests.pvalue) <= 0.1
        figures["causes by t-tests"] = scored(data, by_t)["causes"]
    if run % 2:  # Every other run is repeated with a second seed.
        return figures
    a, b = found["selected"], ours(data, 2 * run + 1)[0]["selected"]
    jaccard = (a & b).sum() / (a | b).sum() if (a | b).any() else 1
    return figures | {"Jaccard": jaccard, "said": found.attrs["overlap"]}


def noise(name: str, run: int) -> dict[str, float]:
    found, _ = ours(drawn(name, run, 0), run)
    return {"a list": found["selected"].any(), "p under 0.05": (found["p_value"] < 0.05).mean()}


def boruta(name: str, run: int) -> dict[str, float]:
    """Boruta's defaults, on the forest of depth 5 that its README uses."""
    from boruta import BorutaPy
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    data, began = drawn(name, run), time.process_time()
    kind = RandomForestRegressor if data.y.dtype.kind == "f" else RandomForestClassifier
    peer = BorutaPy(kind(max_depth=5, max_features="sqrt"), "auto", random_state=run)
    theirs = scored(data, peer.fit(data.X, data.y).support_)
    theirs["seconds"] = time.process_time() - began
    found, seconds = ours(data, 2 * run)
    mine = scored(data, found["selected"]) | {"seconds": seconds}
    return mine | {f"Boruta's {key}": value for key, value in theirs.items()}


def main() -> None:
    sections = {job.__name__: job for job in (signal, noise, boruta)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--simulations", nargs="+", choices=SIMULATIONS, default=list(SIMULATIONS))
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--noise-runs", type=int, default=20)
    parser.add_argument("--boruta-runs", type=int, default=2)
    options = parser.parse_args()
    ours(drawn("survival", 0), 0)  # Compiling is not timed.
    for section in options.sections:
        for name in options.simulations:
            if section == "boruta" and name in ("mixed", "grouped", "survival"):
                continue
            n_runs = vars(options).get(f"{section}_runs", options.runs)
            runs = pd.DataFrame([sections[section](name, run) for run in range(n_runs)])
            said = [f"{k} {v.mean():.3f} ± {v.sem():.3f}" for k, v in runs.astype(float).items()]
            print(f"{section}, {name}, {n_runs} runs:", ", ".join(said), flush=True)


if __name__ == "__main__":
    main()
