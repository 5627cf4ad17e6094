"""Running tasks on the Dask cluster that joblib is set to, if there is one."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

_MOST_SENDINGS = 4


def dask_client() -> Any:
    """Return the client of `joblib.parallel_config(backend="dask")`. A task gets None."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker
    from joblib.parallel import get_active_backend

    try:
        get_worker()
    except ValueError:
        return getattr(get_active_backend()[0], "client", None)
    return None


@dataclass
class Shared:
    """Data that are sent once to each worker, and again only if all who had them are lost."""

    client: Any
    data: Any
    _sent: Any = field(default=None, init=False)

    @property
    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def map(self, function: Callable[[Any, Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yield `function(data, item)` in order. Dask itself repeats the tasks of a lost worker."""
        n_done = 0
        for sendings_left in reversed(range(_MOST_SENDINGS)):
            waiting: list[Any] = []
            try:
                sent = self._send()
                for item in items[n_done:]:
                    waiting.append(self.client.submit(function, sent, item, pure=False))
                waiting.reverse()
                while waiting:
                    yield waiting.pop().result()
                    n_done += 1
                return
            except (CancelledError, ConnectionError, OSError):
                self._sent = None
                if not sendings_left:
                    raise
            finally:
                self.client.cancel(waiting)

    def _send(self) -> Any:
        if self._sent is None:
            # In a list, or Dask would take a tuple or a dict for many pieces of data.
            [self._sent] = self.client.scatter([self.data], broadcast=True, hash=False)
        return self._sent
