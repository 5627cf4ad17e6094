"""Reading Parquet."""

import re

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from steadyforest.tables.columns import Values
from steadyforest.tables.limits import check_bytes, check_shape
from steadyforest.tables.names import distinct, select
from steadyforest.tables.options import Options
from steadyforest.tables.typed import convert_typed


def read_parquet(data: bytes, options: Options) -> dict[str, Values]:
    """Return the typed columns of a Parquet file."""
    try:
        # In nanoseconds, the default, Spark's dates after 2262 would wrap around.
        file = ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
        about = file.metadata
        check_shape(about.num_rows, about.num_columns)
        check_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged or cut short ({error}).") from None
    # pandas saves an index that has no name as a column.
    table = table.drop_columns([n for n in table.column_names if re.match(r"__index_level_\d", n)])
    rows = np.arange(1, table.num_rows + 1)
    return {
        name: convert_typed(name, table.column(position), rows, kind, options)
        for position, name, kind in select(distinct(table.column_names), options)
    }
