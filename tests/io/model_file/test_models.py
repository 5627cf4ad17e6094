import pickle
import struct
import warnings
import zlib
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import steadyforest as sf
from steadyforest.io.model_file import container
from steadyforest.io.model_file.estimators import ESTIMATORS

KEPT = Path(__file__).parents[2] / "files/format1"
FORMAT_1 = sorted(path.stem for path in KEPT.glob("*.sf"))
SHARED_FOLDER = settings(
    max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def generated():
    rng, n = np.random.RandomState(0), 60
    X = pd.DataFrame(
        {
            "size": np.where(rng.rand(n) < 0.1, np.nan, rng.randn(n).round(2)),
            "code": [f"c{level}" for level in rng.randint(40, size=n)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.randint(99, size=n), "D"),
        }
    )
    return X, X["size"].fillna(2) + rng.randn(n).round(2)


X, AMOUNT = generated()


def target_for(tag):
    if tag == "survival-forest":
        return pd.DataFrame({"event": np.arange(60) % 4 > 0, "time": np.exp(AMOUNT).round(1)})
    return (
        np.array(["low", "mid", "high"])[np.digitize(AMOUNT, [0, 1])]
        if "classifier" in tag
        else AMOUNT
    )


def fitted(tag):
    model = getattr(sf, ESTIMATORS[tag][0])(random_state=0)
    if not tag.startswith("tree"):
        model.set_params(n_estimators=6)
    if tag.startswith("extra"):
        model.set_params(bootstrap=True)
    return model.fit(X, target_for(tag))


def answers(model):
    """Return numbers that depend on all that the model holds."""
    if isinstance(model, sf.ForestImputer):
        return model.transform(X)["size"].to_numpy()
    found = [model.apply(X)]
    if isinstance(model, sf.UnsupervisedForest):
        found += [model.labels_, model.embedding_, sf.proximity(model, X, out_of_bag=True)[:5]]
    else:
        found += [model._fit.outputs(model._fit.validate_input(X)), model.feature_importances_]
    if isinstance(model, sf.QuantileForestRegressor):
        found += [model.predict(X, [0.1, 0.9]), model.predict_interval(X, 0.5)]
    if isinstance(model, sf.SurvivalForest):
        found += [model.predict_survival_function(X, [0.5, 2])]
    if hasattr(model, "estimators_"):
        [tag] = (tag for tag, (name, _) in ESTIMATORS.items() if name == type(model).__name__)
        found += [sf.oob_curve(model, X, target_for(tag))["score"]]
    return np.concatenate([np.ravel(part) for part in found])


@pytest.mark.parametrize("tag", ESTIMATORS)
def test_every_kind_comes_back_whole(tag, tmp_path):
    model = fitted(tag)
    sf.save(model, tmp_path / "model")
    loaded = sf.load(tmp_path / "model")

    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert np.array_equal(answers(loaded), answers(model), equal_nan=True)
    assert np.array_equal(
        answers(pickle.loads(pickle.dumps(model))), answers(model), equal_nan=True
    )


@pytest.mark.parametrize("tag", FORMAT_1)
def test_a_file_of_format_1_answers_as_it_did_when_it_was_written(tag):
    """These files are never written again."""
    with np.load(KEPT / "answers.npz") as then:
        assert answers(sf.load(KEPT / f"{tag}.sf")) == pytest.approx(then[tag], nan_ok=True)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(max_size=6), min_size=2, max_size=5, unique=True), st.floats(-1e300, 1e300))
def test_any_names_levels_and_values_come_back(tmp_path, texts, extreme):
    table = pd.DataFrame({texts[0]: pd.Series(texts * 3, dtype=object)})
    table[texts[1]] = np.resize([extreme, 0.0, np.nan], len(table))
    model = sf.RandomForestClassifier(3, random_state=0).fit(table, table[texts[0]])
    sf.save(model, tmp_path / "model")
    loaded = sf.load(tmp_path / "model")

    assert loaded._fit.model.schema == model._fit.model.schema
    assert loaded.predict(table).tolist() == model.predict(table).tolist()


@SHARED_FOLDER
@given(st.data())
def test_a_cut_or_altered_file_is_refused(tmp_path, data):
    content = bytearray((KEPT / "steady-classifier.sf").read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    (tmp_path / "model").write_bytes(content[:place] if data.draw(st.booleans()) else content)
    with pytest.raises(ValueError, match="model file"):
        sf.load(tmp_path / "model")


@settings(SHARED_FOLDER, max_examples=200)
@given(st.sampled_from(sorted(ESTIMATORS)), st.randoms(use_true_random=False))
def test_damage_behind_a_valid_checksum_is_refused_or_harmless(tmp_path, tag, random):
    if tag not in FORMAT_1 and not (tmp_path / tag).exists():
        sf.save(fitted(tag), tmp_path / tag)
    path = KEPT / f"{tag}.sf" if tag in FORMAT_1 else tmp_path / tag
    blocks = [block.unpack().copy() for block in container.read_blocks(path)]
    block = random.choice([block for block in blocks if len(block)])
    block[random.randrange(len(block))] = random.choice([0, 1, 2, 48, 57, 127, 255])
    container.write_blocks(tmp_path / "model", blocks)
    with warnings.catch_warnings(action="ignore"):
        try:
            assert len(answers(sf.load(tmp_path / "model")))
        except ValueError as error:
            assert len(str(error)) > 20


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda f: f.nodes["feature"].__setitem__(0, 3), "column that does not exist"),
        (lambda f: f.slots.__setitem__(0, 3), "class or output that does not exist"),
        (lambda f: f.level_sets.fill(999), "ends outside its tree"),
    ],
)
def test_an_index_out_of_range_is_refused(change, said, tmp_path):
    sf.save(fitted("forest-classifier"), tmp_path / "model")
    model = sf.load(tmp_path / "model")  # It has no rows, so saving it again predicts nothing.
    forest = model._fit.model.forest._make(part.copy() for part in model._fit.model.forest)
    change(forest)
    object.__setattr__(model._fit.model, "forest", forest)
    sf.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match=said):
        sf.load(tmp_path / "model")


def sealed(content):
    return content + struct.pack("<I", zlib.crc32(content))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (pickle.dumps([1]), "pickle"),
        (b"a,b\n1,2\n", "not a steadyforest model"),
        (sealed(container.MARK + struct.pack("<I", 4)), "format 4.*upgrade"),
        (sealed(container.MARK + struct.pack("<IQQB", 1, 2**50, 0, 1)), "MB of memory"),
    ],
)
def test_a_foreign_newer_or_vast_file_is_refused(content, said, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ValueError, match=said):
        sf.load(tmp_path / "model")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_save_leaves_the_old_file_whole(failure, tmp_path, monkeypatch):
    sf.save(fitted("tree-regressor"), tmp_path / "model")
    before = (tmp_path / "model").read_bytes()

    def fail(_):
        raise failure

    monkeypatch.setattr(container, "_pack", fail)
    with pytest.raises(failure):
        sf.save(fitted("forest-regressor"), tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


class Shallow(sf.RandomForestRegressor):
    def __init__(self, depth=2):
        super().__init__(5, max_depth=depth, random_state=0)
        self.depth = depth


class Doubling(Shallow):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("categorical_features", X.columns[:1]),
        ("categorical_features", pd.array(["size"], "string")),
        ("categorical_features", range(1)),
        ("monotonic_cst", MappingProxyType({"size": 1})),
    ],
)
def test_a_collection_that_fit_takes_can_be_saved(name, given, tmp_path):
    model = sf.RandomForestRegressor(2, random_state=0, **{name: given}).fit(X, AMOUNT)
    sf.save(model, tmp_path / "model.sf")

    fitted_again = sf.load(tmp_path / "model.sf").fit(X, AMOUNT)

    assert list(getattr(fitted_again, name)) == list(given)
    np.testing.assert_array_equal(fitted_again.predict(X), model.predict(X))


def test_a_subclass_is_saved_as_the_estimator_that_it_extends(tmp_path):
    model = Shallow().fit(X, AMOUNT)
    with warnings.catch_warnings(action="error"):
        sf.save(model, tmp_path / "model")
    loaded = sf.load(tmp_path / "model")

    assert (type(loaded), loaded.max_depth) == (sf.RandomForestRegressor, 2)
    assert (loaded.predict(X) == model.predict(X)).all()


def test_a_subclass_is_told_which_of_its_methods_are_left_behind(tmp_path):
    model = Doubling().fit(X, AMOUNT)
    with pytest.warns(
        UserWarning, match="load as a RandomForestRegressor, without its own predict"
    ):
        sf.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="cannot take"):
        sf.to_onnx(model)


def test_a_key_from_a_later_release_is_named(tmp_path):
    blocks = [block.unpack() for block in container.read_blocks(KEPT / "forest-regressor.sf")]
    text = blocks[0].tobytes().replace(b'"seed":', b'"novelty":1,"seed":')
    container.write_blocks(tmp_path / "model", [np.frombuffer(text, np.uint8), *blocks[1:]])
    with pytest.raises(ValueError, match=r"'novelty'.*upgrade"):
        sf.load(tmp_path / "model")
