"""NumPy arrays in safetensors files."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from kg_pipeline.io.atomic import write_atomically
from kg_pipeline.io.errors import wrap_read_errors

_DTYPES = {"F16": np.float16, "F32": np.float32, "F64": np.float64, "I32": np.int32, "I64": np.int64}
_HEADER_LENGTH_BYTES = 8  # a file starts with the length of its JSON header, as a little-endian uint64


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write a safetensors file atomically.

    Args:
        path: The destination.
        arrays: The arrays by name. A scalar is stored with shape (1,).
    """
    with write_atomically(path) as temp_path:
        temp_path.touch()
        default_mode = temp_path.stat().st_mode  # safetensors makes its files private, regardless of the umask
        try:
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, temp_path)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error
        temp_path.chmod(default_mode)


def load_arrays(path: Path, memory_map: bool = True) -> dict[str, np.ndarray]:
    """Load a safetensors file without the copy by which the library's loader doubles a large model's memory.

    Args:
        path: The file.
        memory_map: Whether to map the file copy-on-write instead of reading it.

    Returns:
        The arrays by name. Writes to them never reach the file.

    Raises:
        CorruptFileError: If the file is missing or truncated, or has an unsupported dtype.
    """
    with wrap_read_errors(path):
        with safe_open(path, "numpy"):  # validates the header against the file's length
            pass
        content = np.asarray(np.memmap(path, mode="c")) if memory_map else np.fromfile(path, np.uint8)
        data_offset = _HEADER_LENGTH_BYTES + int.from_bytes(content[:_HEADER_LENGTH_BYTES].tobytes(), "little")
        header = json.loads(content[_HEADER_LENGTH_BYTES:data_offset].tobytes())
        header.pop("__metadata__", None)

        data = content[data_offset:]
        arrays = {}
        for name, entry in header.items():
            if entry["dtype"] not in _DTYPES:
                raise ValueError(f"array {name!r} has the unsupported dtype {entry['dtype']}")
            start, end = entry["data_offsets"]
            arrays[name] = data[start:end].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        return arrays
