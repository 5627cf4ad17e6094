"""What a new install and a service cost: the first fit, the first answer, one row, and the file.

    python benchmarks/serving.py --data DATA [--install]

The models are the default ones for the tables of real.py. --install builds a wheel, and times the
first and the second `steadyforest fit` from it with an empty cache.
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import has_classes, read_sets
from real import MOST_ROWS
from startup import COMMAND, run_python

import steadyforest as sf

ROOT = Path(__file__).parents[1]
SERVICE = """
import json, sys, steadyforest as sf
sf.load_predictor(sys.argv[1]).predict(json.load(open(sys.argv[2])))
print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])
"""


def seconds(code: str, *arguments: object, **settings: str) -> float:
    start = time.perf_counter()
    run_python(code, *arguments, **settings)
    return time.perf_counter() - start


def quickest(call: object) -> float:
    return min(timeit.repeat(call, number=20, repeat=5)) / 20


def serve(X: pd.DataFrame, y: pd.Series, folder: Path) -> dict[str, float]:
    import lightgbm

    cut, task = min(2 * len(y) // 3, MOST_ROWS), "Classifier" if has_classes(y) else "Regressor"
    path, requests = folder / "m.sf", folder / "rows.json"
    model = getattr(sf, f"BoostedForest{task}")(random_state=0, n_jobs=-1)
    sf.save(model.fit(X[:cut], y[:cut]), path)
    requests.write_text(X[cut : cut + 50].to_json(orient="records", date_format="iso"))
    starts = np.min(
        [[seconds(SERVICE, path, requests), seconds("import numpy")] for _ in range(5)], 0
    )
    light, row = sf.load_predictor(path), json.loads(requests.read_text())[0]
    plain = X.apply(lambda it: it.astype("int64") if it.dtype.kind == "M" else it)
    plain = plain.apply(lambda it: it.astype("category") if it.dtype.kind == "O" else it)
    plain.columns = [f"x{k}" for k in range(X.shape[1])]
    peer = getattr(lightgbm, f"LGBM{task}")(verbose=-1).fit(plain[:cut], y[:cut]).booster_
    frame = plain[cut : cut + 1]
    codes = frame.apply(lambda it: it.cat.codes if it.dtype == "category" else it).to_numpy(float)
    own = quickest(lambda: light.predict(row))
    return {
        "file MB": path.stat().st_size / 1e6,
        "peak MB": int(run_python(SERVICE, path, requests)) / 1e3,
        "start / NumPy's": starts[0] / starts[1],
        "one row µs": 1e6 * own,
        "/ LightGBM, frame": own / quickest(lambda: peer.predict(frame, num_threads=1)),
        "/ LightGBM, codes": own / quickest(lambda: peer.predict(codes, num_threads=1)),
    }


def time_install(X: pd.DataFrame, y: pd.Series, folder: Path) -> None:
    site, table, start = folder / "site", folder / "table.csv", time.perf_counter()
    install = ["-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT]
    subprocess.run([sys.executable, *install], check=True)
    print(f"Building and installing took {time.perf_counter() - start:.0f} s.")
    X.assign(target=y).to_csv(table, index=False)
    settings = {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(folder / "cache")}
    fit = ["fit", table, "--model", folder / "m.sf", "--report", folder / "r.html"]
    first, second = (seconds(COMMAND, *fit, **settings) for _ in range(2))
    print(f"The first fit took {first:.1f} s, and the second {second:.1f} s.")
    print("Compiled:", [it.name for it in (folder / "cache").rglob("*.nbc")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--install", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    compileall.compile_dir(Path(sf.__file__).parent, quiet=1)  # as an install does
    sets = read_sets(arguments.data, "real")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.install:
            return time_install(*sets["telco-churn"], Path(folder))
        table = pd.DataFrame({name: serve(*it, Path(folder)) for name, it in sets.items()}).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    return print(table.round(2).to_string())


if __name__ == "__main__":
    main()
