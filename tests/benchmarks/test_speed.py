"""The speed benchmark's arithmetic and gauges. Nothing here depends on how fast anything is."""

import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module


def entry(table, library, seconds, **more):
    figures = dict.fromkeys(["fit_seconds", "predict_seconds", "row_seconds"], seconds)
    figures |= dict.fromkeys(["peak_bytes", "model_bytes", "compressed_bytes"], 1e6)
    figures |= {"error": 0.1, "churn": None, "trees": 100, "converged": True}
    return {"table": table, "library": library, "shape": (10, 2)} | figures | more


def results_of(**sections):
    return {"machine": {"threads": 2, "hardware": "2 cores", "versions": {}}} | sections


def test_a_summary_takes_each_tables_best_forest_peer_and_names_the_worst_table(script):
    tables = script("tables")
    entries = [
        entry(table, library, seconds)
        for table, (reference, onedal) in {"adult": (4, 9), "letter": (99, 16)}.items()
        for library, seconds in {
            "scikit-learn": reference,
            "oneDAL": onedal,
            "LightGBM": 0.1,
            "classical": 1,
            "steady": 2,
        }.items()
    ]

    ratios = tables.advantages(tables.by_table(entries), "steady", tables.BEST_PEER, "fit_seconds")

    assert ratios == {"adult": 2, "letter": 8}
    assert "4.00× (adult 2.00)" in tables.render(results_of(defaults=entries))


def test_a_failure_and_a_missed_tolerance_are_shown(script):
    entries = [
        entry("adult", "steady", 1, trees=2000, converged=False),
        entry("adult", "scikit-learn", 3),
        entry("letter", "steady", 1),
        {"table": "letter", "library": "scikit-learn", "shape": (10, 2), "failure": "No memory"},
    ]

    text = script("tables").render(results_of(defaults=entries))

    assert "No memory" in text
    assert "| 2,000 | 10.0 | **no** |" in text
    assert "3.00× (adult 3.00), on 1 of 2 tables" in text


@pytest.mark.parametrize(
    ("theirs", "figure", "met"),
    [
        ([2, 2, 2, 3], "2.21× (adult 2.00)", "yes"),
        ([2, 2, 2, 1], "1.68× (covertype 1.00)", "**no**"),
        ([9, 0.9, 9, 9], "5.06× (letter 0.900)", "**no**"),
        ([9, 9, 9], "9.00× (adult 9.00), on 3 of 4 tables", "incomplete"),
    ],
)
def test_a_target_needs_its_mean_and_every_table(script, theirs, figure, met):
    entries = [
        entry(table, library, seconds)
        for table, peer in zip(script("workloads").TABLES, theirs, strict=False)
        for library, seconds in {"steady": 1, "scikit-learn": peer}.items()
    ]

    _, table, _ = script("targets").targets(results_of(defaults=entries))

    assert (
        f"fit at defaults, against scikit-learn | {figure} | 2×, behind on none | {met} |" in table
    )


def test_ceilings_on_growth_and_on_sparse_memory(script):
    scale = [entry("tall", "steady", 1), entry("tall", "steady", 15)]
    sparse = [entry("text", "steady", 1, peak_bytes=9e6, matrix_bytes=2e6)]
    growth = [{"name": "Curves", "seconds": [9, 90]}, {"name": "Nearest", "seconds": [1, 30]}]

    _, table, _ = script("targets").targets(results_of(scale=scale, sparse=sparse, growth=growth))

    assert "15.0× | at most 14× | **no**" in table
    assert "nearest | 30.0× | at most 14× | **no**" in table
    assert "4.00× | at most 5× | yes" in table


def test_saved_runs_are_joined_only_if_their_conditions_match(script, tmp_path):
    speed, paths = script("speed"), [tmp_path / name for name in "abc"]
    runs = [results_of(scale=[1], sparse=[2]), results_of(sparse=[3]), {"machine": {"threads": 1}}]
    for run, path in zip(runs, paths, strict=True):
        speed.save(run, path)

    assert speed.read_saved(paths[:2]) == results_of(scale=[1], sparse=[3])
    with pytest.raises(ValueError, match="differ in machine"):
        speed.read_saved(paths)


def test_sections_share_a_fit_only_if_its_settings_are_the_same(script, monkeypatch):
    speed, fits = script("speed"), []

    def load(name, data):
        y = np.zeros(5, float if name == "California" else int)
        return script("workloads").Split(np.zeros((5, 3)), y, np.zeros((5, 3)), y)

    monkeypatch.setattr(speed, "load", load)
    monkeypatch.setattr(speed, "measure_apart", lambda *job: fits.append(job) or {"failure": "-"})
    arguments = "--tables letter California --libraries steady classical scikit-learn"
    run = speed.Run(speed.make_parser().parse_args(arguments.split()))

    assert len([*run.defaults(), *run.alike()]) == 12
    assert [job[0] for job in fits[6:]] == ["steady", "steady", "scikit-learn"]


def test_error_and_churn_of_labels_and_of_values(script):
    split, quality = script("workloads").Split, script("measure").quality
    labels, values = np.array([0, 0, 1, 1]), np.array([-2.0, 2.0])

    of_labels = quality(split(None, labels, None, labels), [labels, np.array([0, 1, 0, 1])])
    of_values = quality(split(None, values, None, values), [values + 1, values - 1])

    assert of_labels == {"error": 0.25, "churn": 0.5}
    assert of_values == pytest.approx({"error": 0.25, "churn": 2**0.5 / 2})


def test_a_slow_first_call_is_not_taken_for_the_usual_time(script, monkeypatch):
    measure, times = script("measure"), iter([5, 0.1, 0.1])
    monkeypatch.setattr(measure, "seconds", lambda action: next(times))

    assert measure.median_seconds(print, budget=1) == 0.1


def test_the_trees_that_fit_in_a_time_allow_for_a_fixed_cost(script, monkeypatch):
    steadiness, clock = script("steadiness"), [0.0]

    def forest(n_trees, random_state):
        return SimpleNamespace(fit=lambda X, y: clock.append(clock[-1] + 0.9 + n_trees / 10_000))

    monkeypatch.setattr(steadiness, "time", SimpleNamespace(process_time=lambda: clock[-1]))
    assert steadiness.trees_in(1.2, forest, pd.DataFrame(np.eye(5)), np.arange(5)) == 3000


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is read from /proc.")
def test_peak_memory_is_hidden_neither_by_an_earlier_peak_nor_by_freed_heap(script):
    def blocks(count):
        return [np.ones(5_000) for _ in range(count)]  # 40 kB each: heap, not mmap.

    seconds_and_peak = script("measure").seconds_and_peak
    pins = blocks(2_500)[::100]  # The blocks kept stop the heap from shrinking by itself.

    _, peak = seconds_and_peak(lambda: blocks(1_000))

    del pins
    assert peak == pytest.approx(40e6, rel=0.2)
