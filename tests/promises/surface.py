"""Describes the public surface. `python tests/promises/surface.py` prints it, for a release."""

import contextlib
import dataclasses
import inspect
import io
import json
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import steadyforest as sf
from steadyforest.cli import main as command_line

JSON_COMMANDS = {
    "fit": "fit TABLE --trees 20 --model MODEL",
    "explain": "explain MODEL TABLE",
    "tune": "tune TABLE --trees 10 --min-leaf 1 --max-features 1",
    "audit": "audit TABLE --methods forest,sarf2 --trees 4 --seeds 4 --folds 2 --no-cache --jobs 1",
    "profile": "profile TABLE",
}


def arguments(function):
    """Map each argument to its place, if it has one, and its default."""
    return {
        name: [place if one.kind is not one.KEYWORD_ONLY else None, _default(one)]
        for place, (name, one) in enumerate(inspect.signature(function).parameters.items())
    }


def _default(parameter):
    return "required" if parameter.default is parameter.empty else repr(parameter.default)


def _ours(member):
    return inspect.isfunction(member) and member.__module__.startswith("steadyforest")


def _table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 2)).round(2), columns=["a", "b"])
    return X, (X["a"] + rng.normal(size=80) > 0).astype(int).rename("y")


def _fitted(kind):
    X, y = _table()
    model = kind(random_state=0)
    model.set_params(**dict.fromkeys({"oob_score", "bootstrap"} & model.get_params().keys(), True))
    survival = pd.DataFrame({"event": y > 0, "time": X["b"].abs()})
    return model.fit(X, survival if kind is sf.SurvivalForest else y)


def _results():
    X, y = _table()
    forest = sf.RandomForestClassifier(20, random_state=0).fit(X, y)
    return {
        "seed_noise": sf.seed_noise(forest),
        "seed_noise.rows": sf.seed_noise(forest).rows,
        "audit": sf.audit({"forest": forest}, X, y, n_seeds=3, cv=2),
        "importance": sf.importance(forest),
        "oob_curve": sf.oob_curve(forest),
        "partial_dependence": sf.partial_dependence(forest, "a"),
        "tune": sf.tune(forest, X, y, min_samples_leaf=1, n_estimators=10),
        "tree_correlation": sf.tree_correlation(forest, X, y, n_samples=2),
    }


def _members(thing):
    if isinstance(thing, pd.DataFrame):
        return [*thing.columns, *thing.attrs]
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    names = {*dir(thing), *(field.name for field in fields)}
    return sorted(
        name
        for name in names
        if not name.startswith("_") and not name.endswith("_request") and hasattr(thing, name)
    )


def _keys(value, above=""):
    if isinstance(value, list):
        return {key for item in value for key in _keys(item, above)}
    if not isinstance(value, dict):
        return set()
    return {key for k, v in value.items() for key in (above + k, *_keys(v, f"{above}{k}."))}


def _json_keys():
    X, y = _table()
    with tempfile.TemporaryDirectory() as folder:
        files = {"TABLE": str(Path(folder, "t.csv")), "MODEL": str(Path(folder, "m.sf"))}
        X.assign(y=y).to_csv(files["TABLE"], index=False)
        for name, line in JSON_COMMANDS.items():
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                command_line.main([files.get(word, word) for word in line.split()] + ["--json"])
            yield name, sorted(_keys(json.loads(printed.getvalue())))


def _flags(command):
    """List the flags in its help, and the choices shown beside them."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        command_line.main([command, "--help"])
    lines = re.findall(r"^  (-\S+(?: \S+)*)", printed.getvalue(), re.MULTILINE)
    return sorted({word for line in lines for word in re.findall(r"-*[a-z][\w-]*", line)})


def describe():
    calls, names = {}, {"sf": sorted(sf.__all__), "plots": sorted(sf.plots.__all__)}
    calls |= {f"plots.{name}": arguments(getattr(sf.plots, name)) for name in sf.plots.__all__}
    with warnings.catch_warnings(action="ignore"):
        for name in sorted(set(sf.__all__) - {"plots", "TableWarning", "DriftWarning"}):
            thing = getattr(sf, name)
            calls[name] = arguments(thing)
            if inspect.isclass(thing):
                methods = inspect.getmembers(thing, _ours)
                calls |= {f"{name}.{k}": arguments(v) for k, v in methods if k[0] != "_"}
                names[name] = _members(_fitted(thing))
        names |= {f"{name}()": _members(result) for name, result in _results().items()}
        names |= {f"{name} --json": keys for name, keys in _json_keys()}
    names |= {f"steadyforest {name}": _flags(name) for name in command_line._COMMANDS}
    return {"calls": calls, "names": names}


if __name__ == "__main__":
    parts = [
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in lines.items()) + "\n}"
        for part, lines in describe().items()
    ]
    print("{" + ",\n".join(parts) + "}")
