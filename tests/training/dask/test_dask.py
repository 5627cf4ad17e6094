"""On a cluster of worker processes that these tests start on the loopback address."""

import os
import signal
import threading
import time

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier

import steadyforest as sf

pytestmark = pytest.mark.xdist_group("cluster")
X, y = make_classification(2400, 12, n_informative=5, random_state=0)
IMPORTS = ["dask.dataframe", "distributed", "sklearn.ensemble", "steadyforest.estimators.base"]


@pytest.fixture(scope="module")
def client():
    """Workers are forked from one process, so that each new one need not import it all again."""
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload(IMPORTS)
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **quiet)
        with cluster, Client(cluster) as it:
            yield it


def n_tasks_run(client):
    workers = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return np.array(sorted(workers.values()))


def with_a_worker_killed(client, job, task=""):
    """Kill a worker as soon as the job has given it such a task, and return the job's result."""
    client.wait_for_workers(2)
    address, pid = min(client.run(os.getpid).items())
    killed = threading.Event()

    def kill():
        while not any(task in str(key) for key in client.processing().get(address, ())):
            time.sleep(0.005)
        os.kill(pid, signal.SIGKILL)
        killed.set()

    threading.Thread(target=kill, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        result = job()
    assert killed.is_set()
    client.wait_for_workers(2)
    return result


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_trees_grow_on_every_worker_and_are_the_same(client, kind, monkeypatch):
    size = "auto" if kind is sf.SteadyForestClassifier else 30
    local, before = kind(size, random_state=0).fit(X, y), n_tasks_run(client)
    sendings, scatter = [], client.scatter
    monkeypatch.setattr(client, "scatter", lambda *a, **k: sendings.append(a) or scatter(*a, **k))
    with joblib.parallel_config(backend="dask"):
        remote = kind(size, random_state=0).fit(X, y)

    assert (remote.predict_proba(X) == local.predict_proba(X)).all()
    assert (n_tasks_run(client) > before).all()
    assert len(sendings) == 1


def test_a_fit_outlives_a_worker(client):
    def job():
        return sf.RandomForestClassifier(200, random_state=0).fit(X, y).predict_proba(X[:500])

    assert (with_a_worker_killed(client, job) == job()).all()


def test_an_audit_outlives_a_worker(client):
    methods = {"ours": sf.SARFClassifier(), "theirs": ExtraTreesClassifier(10)}

    def job():
        return sf.audit(methods, X[:300], y[:300], n_seeds=6, cv=2).runs

    pd.testing.assert_frame_equal(with_a_worker_killed(client, job), job(), check_exact=True)


def test_the_command_line_reaches_the_scheduler(client, cli, mixed):
    pd.concat([mixed[0], mixed[2]], axis=1).to_csv("t.csv", index=False)
    dd.from_pandas(pd.read_csv("t.csv"), 2).to_parquet("folder")
    audit = "audit t.csv --seeds 2 --folds 2 --trees 5 --no-cache --jobs 1"
    for command in ("fit t.csv --trees 20 --json", "fit folder --trees 5", audit):
        before = n_tasks_run(client).sum()
        assert cli(f"{command} --scheduler {client.scheduler.address}").out == cli(command).out
        assert n_tasks_run(client).sum() > before


def test_a_table_in_parts_gives_the_same_forest_alone_and_with_a_worker_lost(client, tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(label=np.array(["no", "yes"])[y])
    table["region"] = np.where(X[:, 0] > 2, "far", "near")
    dd.from_pandas(table, 3).to_parquet(tmp_path)
    parts = dd.read_parquet(tmp_path)

    def job():
        model = sf.SteadyForestClassifier(12, random_state=0)
        with dask.config.set({"steadyforest.part-size": "280kB"}):
            return model.fit(parts.drop(columns="label"), parts["label"])

    with dask.config.set(scheduler="sync", dataframe__shuffle__method="tasks"):
        alone = job()
    model = with_a_worker_killed(client, job, "grow_subtrees")

    assert (model.predict_proba(parts).compute().to_numpy() == alone.predict_proba(table)).all()
    assert model.predict(parts).compute().tolist() == alone.predict(table).tolist()
