"""Where a fitted model came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provenance:
    """A fit in Python has only the first two. Nothing here depends on the machine or the time."""

    version: str  # ours
    rows: int
    file: str | None = None  # its name, without the folder
    sha256: str | None = None  # of its bytes; None for a pipe
    command: str | None = None  # without the flags that change nothing in the model
    groups: str | None = None  # the values of those flags
    weights: str | None = None
    test_after: str | None = None
    notices: tuple[str, ...] = ()  # that were given while reading and fitting
