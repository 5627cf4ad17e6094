"""Numba must never hurt the user: neither their own Numba code, nor through our cache."""

import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from steadyforest.kernels import compiling, internals, intrinsics, processors

# `min` is compiled by Numba's own `jit`; `twice` is a part in another file; `+` is on f64x4.
TINY = """
from steadyforest.kernels.compiling import kernel
from steadyforest.kernels.simd import broadcast, lane
from steadyforest.kernels.tiny_part import twice

@kernel
def tiny(values, index):
    return lane(broadcast(twice(values, index)) + broadcast(min(index, 0)), 0)
"""
TINY_PART = """
from steadyforest.kernels.compiling import subroutine

@subroutine
def twice(values, index: int):
    return 2 * values[index]
"""
CALL = """
import numpy as np
from steadyforest.kernels.tiny import tiny
print(tiny(np.arange(4.0), 3))
"""
ALONE = """
from steadyforest.kernels.compiling import inlined, kernel

@inlined
def item(values, index: int):
    return values[index]

@kernel
def pick(values, index):
    return item(values, index)
"""
COMPILING, NOT_SAVED = "once for this machine", "could not be saved"
VALUES = np.arange(8.0)


class Installation:
    """A copy of the kernels with a tiny one added, and an empty home, for other processes."""

    def __init__(self, root):
        self.root, self.home, self.kernels = root, root / "home", root / "steadyforest/kernels"
        sources = Path(compiling.__file__).parent
        shutil.copytree(sources, self.kernels, ignore=shutil.ignore_patterns("__pycache__"))
        (root / "steadyforest/__init__.py").touch()
        (self.kernels / "tiny.py").write_text(TINY)
        (self.kernels / "tiny_part.py").write_text(TINY_PART)

    def start(self, *scripts, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", "\n".join(map(textwrap.dedent, scripts))],
            cwd=self.root,
            env=inherited | {"HOME": str(self.home), "PYTHONPATH": str(self.root)} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *scripts, **variables):
        return finish(self.start(*scripts, **variables))


def finish(process):
    printed, said = process.communicate(timeout=120)
    assert process.returncode == 0, said
    return printed.strip(), said


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    numba.config.reload_config()  # A later reload would undo the patch.
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def import_pick(tmp_path, cache, monkeypatch):
    """Import a kernel anew, as a later process would."""
    path = tmp_path / "alone.py"
    path.write_text(ALONE)

    def load():
        spec = importlib.util.spec_from_file_location("alone", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "alone", module)
        spec.loader.exec_module(module)
        return module.pick

    return load


def was_loaded(pick):
    """Check a kernel's answer, and return whether it came from the cache."""
    assert pick(VALUES, 3) == 3
    return bool(pick.dispatcher.stats.cache_hits)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_foreign_function_without_a_module_compiles():
    namespace = {}
    exec("def add_one(x): return x + 1", namespace)
    assert namespace["add_one"].__module__ is None
    assert numba.njit(namespace["add_one"])(1) == 2


def test_importing_and_compiling_leave_numba_as_it_was(installed):
    watch = """
        import numba, types
        from numba.core import event

        class Watched(types.ModuleType):
            def __setattr__(self, name, value):
                raise AssertionError(f"{name} was set, which other threads could see.")

        numba.config.__class__ = Watched
    """
    foreign_events = """
        for data in (None, {}, {"dispatcher": object()}):
            with event.trigger_event("numba:compile", data=data):
                pass
    """
    importing = "import steadyforest.kernels.jit, steadyforest.kernels.intrinsics"
    assert installed.run(watch, importing, foreign_events, CALL)[0] == "6.0"


def test_operators_on_vectors_neither_claim_nor_compare_foreign_types():
    compared_by = []

    class Foreign(numba.types.Opaque):
        __hash__ = numba.types.Opaque.__hash__

        def __eq__(self, other):
            compared_by.append(sys._getframe(1).f_code.co_filename)
            return self is other

    foreign = Foreign("foreign")
    with pytest.raises(TypingError, match="No implementation of function"):
        numba.njit((foreign, foreign))(lambda a, b: a / b)
    assert compared_by
    assert intrinsics.__file__ not in compared_by


def test_disabling_the_jit_is_refused_with_the_way_out(installed):
    said = installed.start(CALL, NUMBA_DISABLE_JIT="1").communicate(timeout=120)[1]
    assert "ValueError: NUMBA_DISABLE_JIT is set" in said and "Unset it" in said


def test_importing_a_kernel_does_not_import_numba(installed):
    importing = "import sys, steadyforest.kernels.growing, steadyforest.kernels.proximities"
    assert installed.run(importing, "print({'numba', 'llvmlite'} & {*sys.modules})")[0] == "set()"


@pytest.mark.skipif(not processors.host_levels(), reason="Code is shipped for x86-64 alone.")
def test_shipped_code_runs_only_where_it_was_made_to(installed):
    level = processors.host_levels()[-1]
    call = "import numpy; from steadyforest.kernels.tiny import tiny; print(tiny(numpy.ones(9), 1))"
    made_for = {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": processors.feature_string(level)}
    answer, _ = installed.run(call, NUMBA_CACHE_DIR=str(installed.kernels / "compiled"), **made_for)

    assert installed.run(call) == (answer, "")
    other_numba = "import numba; numba.__version__ += '.1'"
    assert "compiling" in installed.run(other_numba, call)[1]
    assert "compiling" in installed.run(call, NUMBA_ENABLE_AVX="0")[1]


DAMAGE = {
    "empty": lambda stored: b"",
    "truncated": lambda stored: stored[: len(stored) // 2],
    "garbage": lambda stored: np.random.default_rng(0).bytes(len(stored)),
    "another pickle": lambda stored: pickle.dumps((1, 2)),
    "still a valid pickle": lambda stored: stored.replace(b"values", b"valuez"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_heals(import_pick, cache, damage):
    assert not was_loaded(import_pick())
    for path in files_in(cache):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))

    assert not was_loaded(import_pick())
    assert was_loaded(import_pick())


def test_kernels_with_bounds_checks_are_kept_apart(import_pick, monkeypatch):
    def checks_bounds(setting):
        monkeypatch.setattr(numba.config, "BOUNDSCHECK", setting)
        try:
            import_pick()(VALUES[:2], 3)  # Past the view's end, but within its base.
        except IndexError:
            return True
        return False

    assert [checks_bounds(setting) for setting in (1, None, 1)] == [True, False, True]


def test_a_part_is_compiled_again_when_bounds_checks_are_switched_on(import_pick, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", None)
    pick = import_pick()
    pick(VALUES, 3)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        pick(VALUES[:2], np.int32(3))  # New types for the kernel, but not for its part.


def test_another_numba_does_not_load_our_files(import_pick, monkeypatch):
    assert [was_loaded(import_pick()) for _ in range(2)] == [False, True]
    monkeypatch.setattr(numba, "__version__", "0.1.0")
    assert not was_loaded(import_pick())


def test_a_kernel_runs_without_its_source_but_is_not_cached(cache):
    namespace = {"__name__": __name__}
    exec(ALONE, namespace)
    assert not was_loaded(namespace["pick"])
    assert not cache.exists()


def test_a_cache_folder_that_cannot_be_made_costs_only_time(import_pick, cache):
    cache.touch()  # Unlike permissions, a file in the way stops root too.
    assert [was_loaded(import_pick()) for _ in range(2)] == [False, False]


def test_a_full_disk_is_reported_and_leaves_no_files(installed):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    printed, said = installed.run(full, CALL, "tiny(np.arange(4), 3)")

    assert printed == "6.0"
    assert said.count(COMPILING) == said.count(NOT_SAVED) == 1
    assert files_in(installed.home) == files_in(installed.kernels / "__pycache__") == []


def test_without_a_usable_home_kernels_are_cached_but_never_stale(installed):
    homeless = """
        import os, pwd
        del os.environ["HOME"]
        pwd.getpwuid = {}.__getitem__
    """
    pytest.importorskip("pwd")
    installed.home.touch()
    assert COMPILING in installed.run(CALL)[1]
    assert installed.run(homeless, CALL) == ("6.0", "")

    (installed.kernels / "tiny_part.py").write_text(TINY_PART.replace("2 *", "3 *"))
    assert installed.run(CALL)[0] == "9.0"


def test_processes_that_save_at_once_keep_each_others_kernels(installed):
    # Each stops before its first file takes its place, until all have got that far.
    pause = """
        import sys
        paused = []

        def pause(event, _):
            if event == "os.rename" and not paused:
                paused.append(print("saving", flush=True))
                input()

        sys.addaudithook(pause)
    """
    importing = "import numpy as np; from steadyforest.kernels.tiny import tiny"
    calls = [f"print(tiny(np.arange(4, dtype='{kind}'), 3))" for kind in ("f8", "f8", "i4")]
    processes = [installed.start(pause, importing, call) for call in calls]
    assert [process.stdout.readline() for process in processes] == ["saving\n"] * 3
    for process in processes:
        process.stdin.write("\n")
        printed, said = finish(process)
        assert printed == "6.0"
        assert NOT_SAVED not in said

    assert installed.run(importing, *calls) == ("6.0\n6.0\n6.0", "")


def test_a_numba_without_the_hooks_for_speed_gives_the_same_results(installed):
    # Numba's own source, with the private names changed as a later version might.
    renamed = """
        import re
        from importlib.machinery import SourceFileLoader

        get_code = SourceFileLoader.get_code
        hooks = r"\\b(_finalized|_optimize_final_module|_reduce)\\b"

        def get_renamed_code(self, name):
            if name not in ("numba.core.codegen", "numba.core.compiler"):
                return get_code(self, name)
            return compile(re.sub(hooks, r"\\1_later", self.get_source(name)), self.path, "exec")

        SourceFileLoader.get_code = get_renamed_code
    """
    # With half of our overrides at work, each use of a part would link and optimise it again.
    once_each = """
        from numba.core.codegen import JITCodeLibrary

        def finalize(self, finalize=JITCodeLibrary.finalize, done=[]):
            assert self not in done
            done.append(self)
            finalize(self)

        JITCodeLibrary.finalize = finalize
    """
    printed, said = installed.run(renamed, once_each, CALL)
    assert printed == "6.0"
    assert NOT_SAVED in said


@pytest.mark.parametrize(
    "gone", ["numba.core.compiler.compile_extra", "numba.core.codegen.JITCodeLibrary"]
)
def test_a_numba_without_what_we_need_is_refused_with_the_way_out(monkeypatch, gone):
    monkeypatch.delattr(gone)
    spec = internals.__spec__
    with pytest.raises(ValueError, match=rf'{gone.split(".")[-1]}.*pip install "numba>=.*,<'):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def test_the_numba_that_we_advise_is_the_one_that_we_require():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert internals.REQUIREMENT in project["dependencies"]
