"""Running a command's work on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from steadyforest.extras import require

_SECONDS_TO_CONNECT = 10


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within the block, joblib is set to the scheduler at this address, if one is given."""
    if address is None:
        yield
        return
    import joblib

    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {address}. Check --scheduler.") from error
    with client, joblib.parallel_config(backend="dask"):
        try:
            yield
        except distributed.KilledWorker:
            raise ValueError(
                "Workers died again and again on one task, most likely for lack of memory. Give "
                "each more, or fewer threads."
            ) from None
