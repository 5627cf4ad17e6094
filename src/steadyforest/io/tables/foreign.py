"""Files of statistics packages, Feather and libsvm, each read by the library that knows it."""

import io
import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from steadyforest._utils.checks import require
from steadyforest.io.tables.columns import Values
from steadyforest.io.tables.numerals import number_text
from steadyforest.io.tables.options import Options
from steadyforest.io.tables.source import check_shape
from steadyforest.io.tables.typed import convert_table

_R_START = re.compile(rb"(?P<workspace>RD[XAB][23]\n)|X\n\0\0\0[\2\3]")
_PAIR = rb"[ \t]+\d+:[-+\d.eE]+"
_LIBSVM_LINE = rb"[-+\d.eE]+(?:[ \t]+qid:\d+)?(?:%b)*+[ \t]*(?:#[^\n]*)?\r?(?:\n|\Z)" % _PAIR
_LIBSVM = rb"(?:#[^\n]*\n|\r?\n)*+(?=[^#]{0,9999}?%b%b)(?:%b){2}" % (_PAIR, _PAIR, _LIBSVM_LINE)
_FEW_CODES = 10


def refuse_r_file(name: str, data: bytes) -> None:
    start, suffix = _R_START.match(data), name.rpartition(".")[2].lower()
    if start or suffix in ("rds", "rda", "rdata"):
        is_workspace = start["workspace"] if start else suffix != "rds"
        loaded = f"get(load({name!r})[1])" if is_workspace else f"readRDS({name!r})"
        raise ValueError(
            "This is one of R's own files, which are not read. Convert it in R with: "
            f"write.csv({loaded}, 'table.csv', row.names = FALSE)"
        )


def _stata(file: io.BytesIO, options: Options) -> pa.Table:
    return _from_frame(pd.read_stata(file, order_categoricals=False))


def _sas(file: io.BytesIO, options: Options) -> pa.Table:
    return _from_frame(pd.read_sas(file, format="sas7bdat", encoding=options.encoding or "infer"))


def _sas_transport(file: io.BytesIO, options: Options) -> pa.Table:
    # Not by pandas, which reads 0 as 5e-79.
    return _from_frame(
        require("pyreadstat", "stats").read_xport(file, encoding=options.encoding)[0]
    )


def _spss(file: io.BytesIO, options: Options) -> pa.Table:
    read = require("pyreadstat", "stats").read_sav
    return _from_frame(read(file, apply_value_formats=True, encoding=options.encoding)[0])


def _feather(file: io.BytesIO, options: Options) -> pa.Table:
    from pyarrow.feather import read_table

    return read_table(file)


def _libsvm(file: io.BytesIO, options: Options) -> pa.Table:
    """Name each column by its index, and put the target last. An omitted cell is 0."""
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(file, zero_based=True)
    check_shape(*X.shape)
    first = int(0 not in X.indices)
    columns = {f"x{j}": cells for j, cells in enumerate(X.toarray().T[first:], first)}
    absent = [it for it in options.columns or () if re.fullmatch(r"x\d+", it) and it not in columns]
    return pa.table(columns | dict.fromkeys(absent, np.zeros(len(y))) | {"target": y})


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    """Write value labels as text, and empty text as a gap."""
    check_shape(*frame.shape)
    columns = {}
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = column.cat.categories
            texts = pa.array(
                [it if isinstance(it, str) else number_text(it) for it in levels], pa.string()
            )
            cells = texts.take(pa.array(column.cat.codes, mask=column.isna().to_numpy()))
            # Many numbers with a few labels, such as "refused", are still numbers.
            n_bare = sum(not isinstance(it, str) for it in levels)
            columns[name] = cells if n_bare > _FEW_CODES else cells.dictionary_encode()
        else:
            columns[name] = pa.array(
                column.mask(column == "") if column.dtype.kind == "O" else column
            )
    return pa.table(columns)


_FORMATS: dict[str, tuple[bytes, Callable[[io.BytesIO, Options], pa.Table]]] = {
    "Stata": (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", _stata),
    "SAS": (rb"\0{12}\xc2\xea\x81\x60", _sas),
    "SAS transport": (rb"HEADER RECORD\*{7}LIB", _sas_transport),
    "SPSS": (rb"\$FL[23]@\(#\)", _spss),
    "Feather": (rb"ARROW1\0\0|FEA1\0", _feather),
    "libsvm": (_LIBSVM, _libsvm),
}


def read_foreign(data: bytes, options: Options) -> dict[str, Values] | None:
    """Return the typed columns, or None if the file is in none of these formats."""
    name = next((name for name, (start, _) in _FORMATS.items() if re.match(start, data)), None)
    if name is None or (name == "libsvm" and options.separator):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            table = _FORMATS[name][1](io.BytesIO(data), options)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # These libraries fail on damage in too many ways to list.
        raise ValueError(f"This {name} file could not be read: {error}") from None
    return convert_table(table, options)
