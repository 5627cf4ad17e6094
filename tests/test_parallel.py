import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import steadyforest as sf
from steadyforest._utils.parallel import one_blas_thread
from steadyforest.training import oblique


def blas_threads():
    return {it["num_threads"] for it in threadpool_info() if "numpy" in it["filepath"]}


def test_oblique_trees_grow_with_one_blas_thread(monkeypatch):
    seen, ridge = set(), oblique.ridge
    monkeypatch.setattr(
        oblique, "ridge", lambda *given: seen.update(blas_threads()) or ridge(*given)
    )
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = sf.ObliqueForestRegressor(4, mixture={"rotated": 1}, strength=1, n_jobs=2)
    with threadpool_limits(2):
        before = blas_threads()
        model.fit(X, X[:, 0])
        assert seen <= {1}
        assert blas_threads() == before


def test_the_limit_lasts_until_the_last_thread_leaves():
    before, inside, may_leave = blas_threads(), threading.Event(), threading.Event()

    def outlast():
        with one_blas_thread():
            inside.set()
            may_leave.wait()
            return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            late = pool.submit(outlast)
            inside.wait()
        may_leave.set()
        assert late.result() <= {1}
    assert blas_threads() == before
