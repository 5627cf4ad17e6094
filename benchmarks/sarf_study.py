"""Run Table 2 of the SARF paper, or the same study with another generator.

    python benchmarks/sarf_study.py --data DATA/sarf32 --out results

The data folder holds the ARFF files and manifest.csv; docs/sarf.md describes them. An interrupted
study resumes. sarf_tables.py turns the results into the tables and the plot.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

import steadyforest as sf
from steadyforest.analysis.auditing.audit import named_method, paper_methods
from steadyforest.io.tables.writing import write_csv
from steadyforest.training.sarf import GENERATORS


def data_sets(folder: Path) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    data = {}
    for row in pd.read_csv(folder / "manifest.csv").query("use_for_table2 == 'yes'").itertuples():
        table = sf.read_table(folder / row.file)
        data[row.id] = table.drop(columns=row.target), table[row.target]
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--generator", choices=GENERATORS, default="java")
    parser.add_argument("--methods", nargs="+", default=paper_methods())
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    methods = {name: named_method(name, 30, options.generator, True) for name in options.methods}
    result = sf.audit(
        {name: one.set_params(keep_features=True) for name, one in methods.items()},
        data_sets(options.data),
        groups=False,  # The paper takes every row as independent, and every column as a predictor.
        n_seeds=options.seeds,
        n_jobs=options.jobs,
        cache=options.out,
        verbose=True,
    )
    write_csv(result.runs, options.out / f"runs-{options.generator}.csv")
    write_csv(result.table(), options.out / f"summary-{options.generator}.csv")
    if options.jobs == 1:
        print(f"{time.process_time() / 60:.1f} CPU-minutes")


if __name__ == "__main__":
    main()
