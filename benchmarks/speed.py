"""Time steadyforest beside other forests, and print the figures as Markdown.

    pip install -e ".[bench]"
    python benchmarks/speed.py --data DATA --out speed.json --chart speed.png
    python benchmarks/speed.py --sections threads scale cli compile
    python benchmarks/speed.py --render speed.json --chart speed.png

Sections:
    main     fit, predict, score, memory and model size of every library
    threads  fit on two threads against one
    scale    fit on 200,000 rows against 2,000,000
    cli      `steadyforest fit` and `--help` as whole processes, beside a scikit-learn script
    compile  the first fit with an empty cache

Each library meets each workload in a fresh process. Run it on an idle machine.
"""

import argparse
import json
import os
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import startup
import tables
from libraries import CLASSICAL, FURTHER_PEERS, LIBRARIES
from measure import Figures, Job, measure_apart
from workloads import ADDED, CORE, TALLER, WORKLOADS

PACKAGES = [
    "steadyforest",
    "numba",
    "numpy",
    "pandas",
    "scikit-learn",
    "scikit-learn-intelex",
    "ydf",
    "lightgbm",
]


def notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def describe_run(options: argparse.Namespace) -> Figures:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    versions = {"Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "arguments": sys.argv[1:],
        "hardware": f"{os.cpu_count()} cores of {processor} ({platform.system()})",
        "versions": versions,
        "trees": options.trees,
        "threads": options.threads,
    }


def jobs(
    options: argparse.Namespace, workloads: Iterable[str], default_libraries: Iterable[str]
) -> Iterator[Job]:
    libraries = []
    for library in options.libraries or default_libraries:
        if LIBRARIES[library].is_installed():
            libraries.append(library)
        else:
            notice(f"Skipping {library}: it is not installed.")
    data = str(options.data) if options.data else None
    for workload in workloads:
        if not WORKLOADS[workload].is_present(options.data):
            notice(f"Skipping {workload}: it needs {WORKLOADS[workload].file} under --data.")
            continue
        for library in libraries:
            if options.libraries or library not in FURTHER_PEERS or workload in ADDED:
                yield Job(workload, library, options.trees, options.threads, data)


def run(job: Job, options: argparse.Namespace) -> Figures:
    figures = measure_apart(job, options.timeout)
    outcome = figures.get("failure") or (
        f"fit in {tables.number(figures['fit_seconds'])} s, {figures['busy_cores']:.1f} cores busy"
    )
    notice(f"{job.workload}, {job.library}: {outcome}")
    keys = ("workload", "library", "trees", "threads", "rows")
    return {key: getattr(job, key) for key in keys} | figures


def run_pair(job: Job, options: argparse.Namespace, field: str, values: list[Any]) -> Figures:
    runs = [run(replace(job, fit_only=True, **{field: value}), options) for value in values]
    return {"workload": job.workload, "library": job.library, "runs": runs}


def main_section(options: argparse.Namespace) -> Iterator[Figures]:
    for job in jobs(options, options.workloads or CORE | ADDED, LIBRARIES):
        yield run(job, options)


def threads_section(options: argparse.Namespace) -> Iterator[Figures]:
    for job in jobs(options, options.workloads or CORE, [CLASSICAL]):
        yield run_pair(job, options, "threads", [2, 1])


def scale_section(options: argparse.Namespace) -> Iterator[Figures]:
    rows = WORKLOADS[TALLER].rows
    for job in jobs(options, [TALLER], [CLASSICAL]):
        yield run_pair(replace(job, trees=options.scale_trees), options, "rows", [rows // 10, rows])


def named(timings: Figures) -> list[Figures]:
    return [{"name": name, "seconds": seconds} for name, seconds in timings.items()]


SECTIONS = {
    "main": main_section,
    "threads": threads_section,
    "scale": scale_section,
    "cli": lambda _: named(startup.time_commands()),
    "compile": lambda _: named(startup.time_compiling()),
}


def measure_sections(options: argparse.Namespace) -> tables.Results:
    results = {"runs": [describe_run(options)]}
    for section in options.sections:
        try:
            for entry in SECTIONS[section](options):
                results.setdefault(section, []).append(entry)
                save(results, options.out)  # At each step, so that an interrupt loses little.
        except ChildProcessError as error:
            notice(f"The {section} section failed:\n{error}")
    return results


def save(results: tables.Results, path: Path | None) -> None:
    if path:
        path.write_text(json.dumps(results, indent=1) + "\n")


def load(paths: list[Path]) -> tables.Results:
    results: tables.Results = {}
    for path in paths:
        for section, entries in json.loads(path.read_text()).items():
            results.setdefault(section, []).extend(entries)
    if len({(run["trees"], run["threads"], run["hardware"]) for run in results["runs"]}) > 1:
        raise ValueError("These runs differ in trees, threads or hardware, so cannot be merged.")
    return results


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    files = ", ".join(workload.file for workload in WORKLOADS.values() if workload.file)
    add("--data", type=Path, help=f"folder with {files}")
    add("--sections", nargs="+", choices=list(SECTIONS), default=["main"], help="default: main")
    add("--workloads", nargs="+", choices=list(CORE | ADDED), help="default: all")
    add(
        "--libraries",
        nargs="+",
        choices=list(LIBRARIES),
        help=f"default: all, but {' and '.join(FURTHER_PEERS)} only on {', '.join(ADDED)}; "
        f"for threads and scale, {CLASSICAL} alone",
    )
    add("--trees", type=int, default=100, help="default: %(default)s")
    add("--scale-trees", type=int, default=20, help="trees for scale; default: %(default)s")
    add("--threads", type=int, default=2, help="default: %(default)s")
    add("--timeout", type=float, default=300, help="seconds a process; default: %(default)s")
    add("--out", type=Path, metavar="JSON", help="write the figures here")
    add("--chart", type=Path, metavar="PNG", help="draw the main section here")
    add(
        "--render",
        nargs="+",
        type=Path,
        metavar="JSON",
        help="measure nothing, and show these results; later files override earlier ones",
    )
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    try:
        results = load(options.render) if options.render else measure_sections(options)
        print(tables.render(results))
        save(results, options.out)
        if options.chart:
            from chart import draw

            draw(results, options.chart)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
