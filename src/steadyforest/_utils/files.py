"""Writing a file so that a failure leaves the old one whole."""

import os
import re
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

_OPEN_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def expanded(path: str | os.PathLike[str]) -> Path:
    """Spell out `~`. Unlike `Path.expanduser`, leave a name such as `~$book.xlsx` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_stream(path: Path) -> bool:
    """Whether a path is a pipe, a device or an open descriptor, which cannot be replaced."""
    if _OPEN_DESCRIPTOR.fullmatch(path.as_posix()):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def real_place(path: Path) -> Path:
    """Follow links. `Path.resolve` raises no OSError for a loop of them."""
    return Path(os.path.realpath(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once the block has succeeded.

    It gets the old file's mode and group. A stream is written to as it is.
    """
    place = expanded(path)
    try:
        with place.open("ab") if is_stream(place) else _drafting(real_place(place)) as file:
            yield file
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextmanager
def _drafting(target: Path) -> Iterator[BinaryIO]:
    old, draft = None, target.parent / f".{os.urandom(8).hex()}.part"
    with suppress(FileNotFoundError):
        old = target.stat()
    private = partial(os.open, mode=0o600 if old else 0o666)
    with _removed_at_the_end(draft):
        with open(draft, "xb", opener=private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _pass_on_access(old, draft)
        draft.replace(target)


def _pass_on_access(old: os.stat_result, draft: Path) -> None:
    # Only root can give a file away, and some file systems have neither owners nor modes.
    for owner in (-1, old.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, owner, old.st_gid)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def _removed_at_the_end(draft: Path) -> Iterator[None]:
    """Remove the draft even if a signal ends the process, which skips `finally`."""

    def remove_and_end(number: int, _: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # A container's first process outlives the signal.

    in_main = threading.current_thread() is threading.main_thread()
    unhandled = [n for n in _ENDINGS if in_main and signal.getsignal(n) == signal.SIG_DFL]
    try:
        for number in unhandled:
            signal.signal(number, remove_and_end)
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        draft.unlink(missing_ok=True)
