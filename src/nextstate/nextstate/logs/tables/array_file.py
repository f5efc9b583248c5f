"""Opens a file of named arrays as a table: NumPy's NPZ, MATLAB's MAT, HDF5 or Parquet."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextstate.core.errors import InputError
from nextstate.logs.limits import MAX_ARRAY_BYTES, MAX_COLUMNS
from nextstate.logs.names import listed
from nextstate.logs.tables.sheet import Sheet

Arrays = dict[str, NDArray[Any]]
_NAME_LISTS = ("joint_names", "joints", "names", "name")


def is_array_file(path: Path) -> bool:
    """Whether a table is meant as one."""
    return path.suffix.lower() in _READERS


def read_arrays(path: Path) -> Arrays:
    """By name, with dots between nested ones. Nothing in the file is run."""
    try:
        return _READERS[path.suffix.lower()](path)
    except (InputError, ModuleNotFoundError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"{path}: cannot be read as {path.suffix}: {error}") from error


def open_arrays(path: Path, arrays: Arrays) -> Sheet:
    """A matrix becomes the columns ``name[0]``, ``name[1]``, ... Its longer side is time."""
    numbers = {name: np.squeeze(each) for name, each in arrays.items() if each.dtype.kind in "fiub"}
    numbers = {name: each for name, each in numbers.items() if each.ndim in (1, 2) and each.size}
    lengths = Counter(max(each.shape) for each in numbers.values())
    if not lengths:
        raise InputError(f"{path}: holds no arrays of numbers, among {listed(list(arrays))}")
    rows, header, columns = max(lengths, key=lambda length: length * lengths[length]), [], []
    for name, values in numbers.items():
        if rows in values.shape:
            columns.append(values if len(values) == rows else values.T)
            width = columns[-1].size // rows
            header += [name] if values.ndim == 1 else [f"{name}[{i}]" for i in range(width)]
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{path}: has more than the {MAX_COLUMNS} columns that are accepted")
    sheet = Sheet(path, header, [], iter([np.column_stack(columns).astype(float)]), place="row")
    for name, values in arrays.items():
        if name.rpartition(".")[2] in _NAME_LISTS and values.dtype.kind in "US":
            sheet.joint_names = [each.strip() for each in values.astype(str).ravel()]
    return sheet


def _check_size(path: Path, size: float) -> None:
    if size > MAX_ARRAY_BYTES:
        raise InputError(
            f"{path}: unpacks to over the {MAX_ARRAY_BYTES >> 30} GB that are accepted"
        )


def _npz(path: Path) -> Arrays:
    with np.load(path, allow_pickle=False) as archive:
        _check_size(path, sum(each.file_size for each in archive.zip.infolist()))
        return dict(_unpickled(archive))


def _unpickled(archive: Mapping[str, NDArray[Any]]) -> Iterator[tuple[str, NDArray[Any]]]:
    for name in archive:
        try:
            yield name, archive[name]
        except ValueError:  # an array of Python objects, whose loading would run code
            continue


def _mat(path: Path) -> Arrays:
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):  # from version 7.3
        return _hdf5(path)
    _check_size(path, 8.0 * sum(np.prod(shape, dtype=float) for _, shape, _ in whosmat(path)))
    return dict(_flattened(loadmat(path, simplify_cells=True)))


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray):
            yield prefix + name, value.astype(str) if name in _NAME_LISTS else value


def _hdf5(path: Path) -> Arrays:
    import h5py

    with h5py.File(path) as file:
        found: dict[str, Any] = {}
        file.visititems(found.__setitem__)
        sets = {name: each for name, each in found.items() if isinstance(each, h5py.Dataset)}
        # Images have more dimensions. Data that lies in other files is not followed.
        sets = {n: s for n, s in sets.items() if s.ndim < 3 and not (s.external or s.is_virtual)}
        _check_size(path, sum(each.nbytes for each in sets.values()))
        return {
            name.replace("/", "."): np.array(each.asstr()[()], str)
            if h5py.check_string_dtype(each.dtype)
            else np.asarray(each[()])
            for name, each in sets.items()
        }


def _parquet(path: Path) -> Arrays:
    import pyarrow
    from pyarrow import compute, parquet, types

    def is_list(kind: Any) -> bool:
        return bool(
            types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
        )

    file = parquet.ParquetFile(path)
    _check_size(path, 8.0 * file.metadata.num_rows * file.metadata.num_columns)
    kinds = {
        field.name: field.type.value_type if is_list(field.type) else field.type
        for field in file.schema_arrow
    }
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_timestamp)
    table, arrays = (
        file.read([name for name, kind in kinds.items() if any(test(kind) for test in tests)]),
        {},
    )
    for name, column in zip(table.column_names, table.columns, strict=True):
        if types.is_timestamp(column.type):
            arrays[name] = (
                column.cast(pyarrow.timestamp("ns")).cast(pyarrow.int64()).to_numpy() / 1e9
            )
        elif not is_list(column.type):
            arrays[name] = column.to_numpy()
        elif len(compute.list_value_length(column).unique()) == 1:
            arrays[name] = compute.list_flatten(column).to_numpy().reshape(len(column), -1)
    return arrays


_READERS: dict[str, Callable[[Path], Arrays]] = {
    ".npz": _npz,
    ".mat": _mat,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".parquet": _parquet,
}
