"""numpy arrays and data frames as JSON data, and back.

JSON does not hold shapes or dtypes, so those are kept beside the data as a *layout*.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from moot.core._binary import is_instance

Layout = dict[str, Any]


def array_values(array: Any) -> Any:
    """A numpy array as nested lists, or a numpy scalar as a Python value."""
    dtype = array.dtype
    if dtype.kind in "mM":  # tolist() would give a bare count of nanoseconds
        return array.astype(str).tolist()
    if dtype.kind == "f" and dtype.itemsize != 8:  # by way of text, so that 0.1 does not become 0.10000000149
        return array.astype(str).astype(float).tolist()
    if dtype.names:
        if array.ndim:
            return [array_values(row) for row in array]
        return {name: array[name] for name in dtype.names}
    return array.tolist()


def array_layout(array: Any) -> Layout:
    return {"dtype": str(array.dtype), "shape": array.shape}


def restore_array(data: Any, layout: Layout) -> Any:
    return import_module("numpy").array(data, dtype=layout["dtype"]).reshape(layout["shape"])


def same_array(original: Any, restored: Any) -> bool:
    equal = import_module("numpy").array_equal
    return type(original) is type(restored) and equal(original, restored, equal_nan=original.dtype.kind in "fcmM")


def frame_values(value: Any) -> dict[str, Any]:
    """A pandas DataFrame or Series as column names and rows. A non-default index becomes the first columns."""
    frame, levels = _as_frame(value), _index_levels(value)
    names = ["index" if level.name is None else level.name for level in levels]
    columns = [_cells(column) for column in (*levels, *_columns(frame))]
    return {"columns": [*names, *frame.columns], "rows": [list(row) for row in zip(*columns, strict=True)]}


def frame_layout(value: Any) -> Layout:
    frame, levels = _as_frame(value), _index_levels(value)
    layout = {
        "index": [level.name for level in levels],
        "dtypes": [_dtype_layout(column.dtype) for column in (*levels, *_columns(frame))],
        "column_names": list(frame.columns.names),
    }
    return layout if frame is value else layout | {"series": value.name}


def restore_frame(data: dict[str, Any], layout: Layout) -> Any:
    pandas, depth = import_module("pandas"), len(layout["index"])
    columns = [
        _restore_column(pandas, [row[number] for row in data["rows"]], dtype)
        for number, dtype in enumerate(layout["dtypes"])
    ]
    frame = pandas.DataFrame(dict(enumerate(columns)))
    if depth:
        frame = frame.set_index(list(range(depth))).rename_axis(layout["index"])
    if "series" in layout:
        return frame.iloc[:, 0].rename(layout["series"])
    labels, names = data["columns"][depth:], layout["column_names"]
    if len(names) > 1:
        frame.columns = pandas.MultiIndex.from_tuples([tuple(label) for label in labels], names=names)
    else:
        frame.columns = pandas.Index(labels, name=names[0])
    return frame


def same_frame(original: Any, restored: Any) -> bool:
    return type(original) is type(restored) and bool(original.equals(restored))


def other_table_values(value: Any) -> Any:
    """A table or column of polars or pyarrow, or anything else with `tolist`, as lists. None for any other value."""
    if is_instance(value, "polars", "DataFrame"):
        return {"columns": value.columns, "rows": value.rows()}
    if is_instance(value, "pyarrow", "Table") or is_instance(value, "pyarrow", "RecordBatch"):
        columns = [column.to_pylist() for column in value.columns]
        return {"columns": value.schema.names, "rows": list(zip(*columns, strict=True))}
    for name in ("tolist", "to_list", "to_pylist"):
        method: Callable[[Any], Any] | None = getattr(type(value), name, None)
        if callable(method):
            return method(value)
    return None


def _as_frame(value: Any) -> Any:
    return value if value.ndim == 2 else value.to_frame("value" if value.name is None else value.name)


def _columns(frame: Any) -> list[Any]:
    return [frame.iloc[:, number] for number in range(frame.shape[1])]  # by position, since names may repeat


def _index_levels(value: Any) -> list[Any]:
    """The levels of the index, or none if it only counts the rows from 0."""
    index = value.index
    if index.names == [None] and index.dtype.kind == "i" and index.tolist() == list(range(len(index))):
        return []
    return [index.get_level_values(number) for number in range(index.nlevels)]


def _cells(column: Any) -> list[Any]:
    """pandas marks a missing value with NaN, NaT, NA or None, depending on the dtype. All of them become None."""
    cells = array_values(column.to_numpy()) if str(column.dtype) in ("float16", "float32") else column.tolist()
    if column.dtype.kind in "mM":
        cells = [cell.isoformat() if hasattr(cell, "isoformat") else cell for cell in cells]
    return [None if missing else cell for cell, missing in zip(cells, column.isna().tolist(), strict=True)]


def _dtype_layout(dtype: Any) -> Any:
    if str(dtype) == "category":
        return {"categories": dtype.categories.tolist(), "ordered": dtype.ordered}
    return str(dtype)


def _restore_column(pandas: Any, cells: list[Any], dtype: Any) -> Any:
    if isinstance(dtype, dict):
        return pandas.Series(cells, dtype=pandas.CategoricalDtype(dtype["categories"], dtype["ordered"]))
    if dtype.lower().startswith("float"):
        cells = [float(cell) if isinstance(cell, str) else cell for cell in cells]
    return pandas.Series(cells, dtype=dtype)
