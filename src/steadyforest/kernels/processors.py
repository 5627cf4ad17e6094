"""The processor levels for which compiled kernels can be shipped in the package.

They are the microarchitecture levels of the x86-64 psABI, in LLVM's names.
"""

from pathlib import Path

SHIPPED = Path(__file__).with_name("compiled")

_V2 = ("cmov", "cx8", "cx16", "fxsr", "mmx", "popcnt", "sahf")
_SSE = ("sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2")
_V3 = (*_V2, *_SSE, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_LEVELS = {"x86-64-v4": _V4, "x86-64-v3": _V3}


def feature_string(level: str) -> str:
    """Return a level's features, as `NUMBA_CPU_FEATURES` takes them."""
    return ",".join(f"+{feature}" for feature in _LEVELS[level])


def levels_within(features: str) -> list[str]:
    """List the levels that need no feature beyond those of an LLVM feature string, best first."""
    present = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    return [level for level, needed in _LEVELS.items() if present.issuperset(needed)]


def host_levels() -> list[str]:
    """List the levels that this processor can run, best first."""
    from llvmlite import binding

    return levels_within(binding.get_host_cpu_features().flatten())
