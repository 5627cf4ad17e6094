"""Time steadyforest beside other libraries, and print the figures as Markdown.

    pip install -e ".[bench]"
    python benchmarks/speed.py --data DATA --out speed.json --chart speed.png
    python benchmarks/speed.py --sections sparse --out sparse.json
    python benchmarks/speed.py --render speed.json sparse.json --chart speed.png

Sections:
    defaults  each library as it comes, but for the oblique forest, on four real tables
    alike     forests of 100 trees, set alike, on those and MNIST
    sparse    a generated table of word counts
    scale     200,000 generated rows against 2,000,000
    growth    quantiles, curves, proximities and imputation at ten times the size
And if they are named:
    oblique   the oblique forest as it comes, which can take many minutes
    mnist     100 oblique trees and CatBoost's 500 rounds on MNIST, likewise
    threads   one thread against all
    cli       `steadyforest fit` and `--help` as whole processes, beside a scikit-learn script
    compile   the first fit with an empty cache

Each library meets each table in a fresh process. Run it on an idle machine.
"""

import argparse
import json
import os
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib import metadata
from itertools import product
from pathlib import Path
from time import perf_counter

import startup
import tables
import workloads
from libraries import FOREST_PEERS, LIBRARIES, OURS, Parameters
from measure import Figures, apart, measure_apart
from targets import targets
from workloads import FILES, TABLES

PACKAGES = (
    "steadyforest numba numpy pandas scikit-learn scikit-learn-intelex fastforest ydf lightgbm "
    "catboost"
)
SECTIONS = ["defaults", "alike", "sparse", "scale", "growth"]
EXTRAS = ["oblique", "mnist", "threads", "cli", "compile"]
SCALE_TREES = 20
load = lru_cache(1)(workloads.load)


def notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Run:
    """A method for each section. What two sections both need is measured once."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.measured = options, {}

    def pairs(self, names: Iterable[str], libraries: Iterable[str]) -> Iterator[tuple[str, str]]:
        names = [name for name in names if name not in FILES or name in self.options.tables]
        return product(names, [name for name in libraries if name in self.options.libraries])

    def measure(
        self,
        table: str,
        library: str,
        parameters: Parameters | None = None,  # By default those that set the forests alike.
        threads: int | None = None,
        tenth: bool = False,
    ) -> Figures:
        split = load(table, self.options.data).first(self.options.rows)
        split = split.first(len(split.y) // 10) if tenth else split
        parameters = LIBRARIES[library].alike(split) if parameters is None else parameters
        threads = threads or self.options.threads
        key = json.dumps([table, library, parameters, threads, tenth])
        if key not in self.measured:
            use = table != "tall" and threads == self.options.threads
            self.measured[key] = found = measure_apart(library, parameters, threads, split, use)
            outcome = "fit in {fit_seconds:.3g} s, {busy_cores:.1f} cores busy"
            notice(f"{table}, {library}: {found.get('failure') or outcome.format_map(found)}")
        about = {"table": table, "library": library, "shape": split.X.shape, "threads": threads}
        return about | self.measured[key]

    def defaults(self) -> Iterator[Figures]:
        for table, library in self.pairs(TABLES, (name for name in LIBRARIES if name != "oblique")):
            yield self.measure(table, library, LIBRARIES[library].defaults)

    def oblique(self) -> Iterator[Figures]:
        for table, library in self.pairs(TABLES, ["oblique"]):
            yield self.measure(table, library, {})

    def alike(self) -> Iterator[Figures]:
        for table, library in self.pairs(FILES, OURS | FOREST_PEERS):
            if (table, library) != ("MNIST", "oblique"):
                yield self.measure(table, library)

    def mnist(self) -> Iterator[Figures]:
        for table, library in self.pairs(["MNIST"], ["oblique", "CatBoost"]):
            yield self.measure(table, library)

    def sparse(self) -> Iterator[Figures]:
        X = load("text", self.options.data).first(self.options.rows).X
        size = {"matrix_bytes": X.data.nbytes + X.indices.nbytes + X.indptr.nbytes}
        for table, library in self.pairs(["text"], ["steady", "classical", "scikit-learn"]):
            yield self.measure(table, library) | size

    def scale(self) -> Iterator[Figures]:
        # One table and its first tenth: two draws of the generator would differ in difficulty.
        for table, library in self.pairs(["tall"], ["steady", "classical"]):
            for tenth in (True, False):
                yield self.measure(table, library, {"n_estimators": SCALE_TREES}, tenth=tenth)

    def growth(self) -> Iterator[Figures]:
        from growth import measure_growth

        yield from apart(measure_growth, self.options.threads)

    def threads(self) -> Iterator[Figures]:
        for table, library in self.pairs(TABLES, ["steady", "classical"]):
            yield self.measure(table, library, threads=1)
            yield self.measure(table, library)

    def cli(self) -> Iterator[Figures]:
        yield startup.time_commands()

    def compile(self) -> Iterator[Figures]:
        yield startup.time_compiling()


def describe_machine(threads: int) -> Figures:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    versions = {"Python": platform.python_version()}
    for package in PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    hardware = f"{os.cpu_count()} cores of {processor} ({platform.system()})"
    return {"hardware": hardware, "versions": versions, "threads": threads}


def save(results: tables.Results, path: Path) -> None:
    part = path.with_name(f"{path.name}.part")
    part.write_text(json.dumps(results, indent=1) + "\n")
    part.replace(path)


def read_saved(paths: list[Path]) -> tables.Results:
    """Join several runs. A section that is in more than one is taken from the last."""
    results: tables.Results = {}
    for path in paths:
        run = json.loads(path.read_text())
        if results and run["machine"] != results["machine"]:
            raise ValueError(f"{path} and {paths[0]} differ in machine, versions or options.")
        results |= run
    return results


def measure_sections(options: argparse.Namespace) -> tables.Results:
    if absent := [name for name in options.libraries if not LIBRARIES[name].is_installed()]:
        raise ValueError(f"Install {', '.join(absent)}, or name the others with --libraries.")
    if {"defaults", "alike", "oblique", "mnist", "threads"} & set(options.sections):
        for file, _ in map(FILES.get, options.tables):
            if not (options.data and (options.data / file).is_file()):
                raise ValueError(f"--data must hold {file}. Or name the others with --tables.")
    run = Run(options)
    results = {"machine": describe_machine(options.threads) | {"rows": options.rows}}
    for section in options.sections:
        began = perf_counter()
        for entry in getattr(run, section)():
            results.setdefault(section, []).append(entry)
            if options.out:  # At each step, so that an interrupt loses little.
                save(results, options.out)
        notice(f"The {section} section took {perf_counter() - began:.0f} s.")
    return results


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, usual = parser.add_argument, [name for name in LIBRARIES if name != "YDF"]
    add("--data", type=Path, help=f"folder with {', '.join(file for file, _ in FILES.values())}")
    add("--sections", nargs="+", choices=SECTIONS + EXTRAS, default=SECTIONS, help="see above")
    add("--tables", nargs="+", choices=list(FILES), default=list(FILES), help="default: all")
    add("--libraries", nargs="+", choices=list(LIBRARIES), default=usual, help="default: not YDF")
    add("--threads", type=int, default=2, help="default: %(default)s")
    add("--rows", type=int, help="cut each table to so many rows, for a quick trial")
    add("--out", type=Path, metavar="JSON", help="write the figures here")
    add("--chart", type=Path, metavar="PNG", help="draw error against fit time here")
    add("--render", type=Path, nargs="+", metavar="JSON", help="show saved figures, not new ones")
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    try:
        saved = options.render
        results = read_saved(saved) if saved else measure_sections(options)
        print(*targets(results), tables.render(results), sep="\n\n")
        if options.chart:
            from chart import draw

            draw(results, options.chart)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
