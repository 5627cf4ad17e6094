"""The speed benchmark's arithmetic and gauges. Nothing here depends on how fast anything is."""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module


def entry(workload, library, seconds):
    timings = dict.fromkeys(["fit_seconds", "predict_seconds", "row_seconds"], seconds)
    sizes = {"rows": 10, "columns": 2, "peak_bytes": 1e6, "model_bytes": None}
    return {"workload": workload, "library": library, "score": 0.9, **timings, **sizes}


def results_of(entries, trees=100):
    run = {"trees": trees, "threads": 2, "hardware": "2 cores", "versions": {}}
    return {"runs": [run], "main": entries}


def test_means_use_each_workloads_fastest_peer_and_only_the_core_workloads(script):
    tables = script("tables")
    peers = {"small": (1, 9), "wide": (9, 2), "mnist": (4, 9), "tall": (9, 8), "friedman": (16, 99)}
    entries = [
        entry(workload, library, seconds)
        for workload, (reference, onedal) in (peers | {"adult": (500, 500)}).items()
        for library, seconds in {
            "scikit-learn": reference,
            "onedal": onedal,
            "steadyforest": 1,
            "steady": 0.5,
        }.items()
    ]

    def mean(entries):
        groups = tables.by_workload(results_of(entries), "main")
        return tables.mean_advantage(groups, "steadyforest", "fit_seconds", tables.BEST_PEER)

    assert mean(entries) == pytest.approx(4)
    assert mean([e for e in entries if e["workload"] != "wide"]) is None
    assert "geometric mean of the first 5 0.500×" in tables.render(results_of(entries))


def test_a_stopped_library_is_shown_and_is_nobodys_fastest_peer(script):
    stopped = {"workload": "adult", "library": "ydf", "failure": "stopped after 5 s"}
    entries = [entry("adult", "steadyforest", 1), entry("adult", "scikit-learn", 3), stopped]

    text = script("tables").render(results_of(entries))

    assert "stopped after 5 s" in text
    assert "1.00 (3.00× / 3.00×)" in text


def test_runs_with_other_settings_are_not_merged(script, tmp_path):
    paths = [tmp_path / "few.json", tmp_path / "many.json"]
    for path, trees in zip(paths, [10, 100], strict=True):
        path.write_text(json.dumps(results_of([], trees)))

    with pytest.raises(ValueError, match="cannot be merged"):
        script("speed").load(paths)


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is read from /proc.")
def test_peak_memory_is_hidden_neither_by_an_earlier_peak_nor_by_freed_heap(script):
    def blocks(count):
        return [np.ones(5_000) for _ in range(count)]  # 40 kB each: heap, not mmap.

    seconds_and_peak = script("measure").seconds_and_peak
    pins = blocks(2_500)[::100]  # The blocks kept stop the heap from shrinking by itself.

    _, peak = seconds_and_peak(lambda: blocks(1_000))

    del pins
    assert peak == pytest.approx(40e6, rel=0.2)
