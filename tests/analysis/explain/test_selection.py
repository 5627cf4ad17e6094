import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf
from steadyforest.analysis.importance.selection import evidence, other_seeds
from steadyforest.analysis.importance.shadows import donors


def chosen(table):
    return set(table.index[table["selected"]])


@pytest.mark.parametrize("task", ["classification", "regression", "survival"])
def test_the_causes_are_found_among_columns_of_every_type(mixed, task):
    X, label, value = mixed
    outcomes = pd.DataFrame({"time": np.exp(-value).clip(upper=3), "event": value > -np.log(3)})
    y = {"classification": label, "regression": value, "survival": outcomes}[task]
    found = sf.select(X, y, max_rounds=30)

    assert chosen(found) == set(found.index[:3]) == {"strong", "weak", "colour"}
    assert found.attrs["task"] == task
    assert found.loc["constant"].tolist() == [0, 1, 1, False, 0, False]
    assert found["q_value"].is_monotonic_increasing


def test_columns_that_act_only_together_are_found():
    X = np.random.default_rng(0).normal(size=(400, 8))
    assert chosen(sf.select(X, X[:, 0] * X[:, 1] > 0, max_rounds=30)) == {"x0", "x1"}


def test_noise_has_no_small_p_values_whatever_the_number_of_its_values():
    rng, n, tables = np.random.default_rng(0), 60, []
    for _ in range(3):
        columns = {f"flag{j}": rng.random(n) < 0.5 for j in range(40)}
        columns |= {f"number{j}": rng.normal(size=n) for j in range(40)}
        columns |= {f"code{j}": pd.Categorical(rng.integers(12, size=n)) for j in range(20)}
        tables.append(sf.select(pd.DataFrame(columns), rng.random(n) < 0.5, max_rounds=30))
    found = pd.concat(tables)
    by_type = found.groupby(found.index.str.rstrip("0123456789"))

    assert by_type["importance"].mean()["code"] > 5 * by_type["importance"].mean()["flag"]
    for level in (0.05, 0.2, 0.4):
        assert by_type["p_value"].agg(lambda p, at=level: (p < at).mean()).max() < level + 0.1
    assert found["selected"].sum() <= 1


def test_repeated_rows_are_findings_only_without_their_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(24), np.arange(24) % 5 + 6)
    X, y = rng.normal(size=(24, 15))[groups], rng.normal(size=24)[groups]

    assert len(chosen(sf.select(X, y, groups=False, max_rounds=30))) > 7
    assert not chosen(sf.select(X, y, groups=groups, max_rounds=30))
    assert chosen(sf.select(X, y + 3 * X[:, 4], groups=groups, max_rounds=30)) == {"x4"}


@pytest.mark.parametrize("seed", range(5))
def test_each_group_borrows_from_one_other(seed):
    generator = np.random.RandomState(seed)
    groups = generator.permutation(np.repeat(np.arange(35), generator.randint(1, 9, 35)))
    lenders = pd.Series(groups[donors(len(groups), groups, generator)]).groupby(groups)
    assert (lenders.nunique() == 1).all()
    assert sorted(lenders.first()) == list(range(35))

    even = generator.permutation(np.repeat(np.arange(12), 4))
    assert sorted(donors(48, even, generator)) == list(range(48))


def test_the_false_discovery_rate_holds_when_kinds_differ_in_their_tails():
    rng, kinds, rates = np.random.default_rng(0), np.arange(60) % 3, []
    for _ in range(400):
        luck = rng.gamma(np.array([0.5, 3, 40])[kinds], size=(31, 60))
        real = luck[0] + 30 * (np.arange(60) < 9)
        listed = evidence(np.tile(real, (30, 1)), luck[1:], kinds).q_values <= 0.1
        rates.append(listed[9:].sum() / max(listed.sum(), 1))
    assert 0.06 < np.mean(rates) < 0.11


def test_the_chance_of_selection_is_that_of_other_seeds():
    rng, kinds = np.random.default_rng(0), np.zeros(40, int)
    truth = np.concatenate([np.linspace(3, 6, 10), np.ones(30)])
    seeds = [
        (truth * rng.gamma(20, 0.05, (30, 40)), rng.exponential(size=(30, 40))) for _ in range(200)
    ]
    seen = np.mean([evidence(*seed, kinds).q_values <= 0.1 for seed in seeds], axis=0)
    said = np.mean([other_seeds(*seed, kinds) <= 0.1 for seed in seeds[:15]], axis=(0, 1))

    assert ((seen > 0.1) & (seen < 0.9)).any()
    np.testing.assert_allclose(said, seen, atol=0.2)


def test_rounds_are_added_only_while_the_list_hangs_on_the_seed():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(60, 6)), rng.normal(size=60)
    clear = sf.select(X, X[:, 0] + noise / 9)
    assert (clear.attrs["n_rounds"], clear.attrs["settled"]) == (30, True)
    assert not clear["borderline"].any()

    y = X[:, 0] + 3.5 * noise
    fdr = sf.select(X, y, max_rounds=30)["q_value"].iloc[0]
    close = sf.select(X, y, fdr, max_rounds=70)
    assert (close.attrs["n_rounds"], close.attrs["settled"]) == (70, False)
    assert close["borderline"].iloc[0]


def test_threads_storage_and_weightless_rows_change_nothing():
    X = sparse.random(80, 6, density=0.5, random_state=0).toarray()
    y, kept = X[:, 0] + X[:, 1], np.arange(80) % 4 > 0
    expected = sf.select(X[kept], y[kept], max_rounds=30)
    other = sf.select(sparse.csr_array(X), y * kept, sample_weight=kept, max_rounds=30, n_jobs=2)
    pd.testing.assert_frame_equal(other, expected, check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fdr": 10}, "fdr must be a number from 0.001 to 0.5"),
        ({"task": "ranking"}, "task must be one of"),
        ({"groups": np.arange(20) % 3}, "at least 8 groups"),
        ({"X": np.ones((20, 2))}, "nothing to select"),
        ({"y": np.append(np.nan, np.ones(19))}, "missing"),
        ({"y": None}, "y is None"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        sf.select(**{"X": np.eye(20), "y": np.arange(20) % 2} | arguments)


def test_a_rare_class_wild_targets_and_unequal_outputs_hide_no_cause():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 6))
    for y in (
        X[:, 0] + X[:, 1] + rng.logistic(size=800) > 4,
        X[:, 0] + X[:, 1] + rng.standard_cauchy(800),
        (X[:, :2] + rng.normal(size=(800, 2))) * [1, 1e6],
    ):
        assert chosen(sf.select(X, y, max_rounds=30)) >= {"x0", "x1"}
