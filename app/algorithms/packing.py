"""A model as named arrays and JSON, so that loading one never runs stored code."""

import dataclasses
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from app.algorithms.contract import Params

Arrays = dict[str, NDArray[Any]]
_PACKAGE = "app.algorithms."


def pack(value: object) -> tuple[Any, Arrays]:
    """Takes arrays, CSR matrices, JSON values, and this package's params, dataclasses and named tuples."""
    arrays: Arrays = {}
    names: dict[int, str] = {}

    def describe(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            name = names.setdefault(id(part), f"array{len(names)}")
            arrays[name] = part
            return {"array": name}
        if isinstance(part, csr_array):
            return {"matrix": describe([part.data, part.indices, part.indptr]), "shape": part.shape}
        if isinstance(part, Params):
            return {"type": _type_name(part), "params": part.model_dump(mode="json", exclude_unset=True)}
        if dataclasses.is_dataclass(part):
            stored = {f.name: getattr(part, f.name) for f in dataclasses.fields(part) if f.init}
            return {"type": _type_name(part), "fields": describe(stored)}
        if hasattr(part, "_asdict"):
            return {"type": _type_name(part), "fields": describe(part._asdict())}
        if isinstance(part, dict):
            return {"pairs": [[key, describe(entry)] for key, entry in part.items()]}
        if isinstance(part, list | tuple):
            return {"list" if isinstance(part, list) else "tuple": [describe(entry) for entry in part]}
        return part.item() if isinstance(part, np.generic) else part

    return describe(value), arrays


def unpack(description: Any, arrays: Arrays) -> Any:
    match description:
        case {"array": name}:
            return arrays[name]
        case {"matrix": parts, "shape": shape}:
            return csr_array(tuple(unpack(parts, arrays)), shape=tuple(shape))
        case {"type": name, "params": params}:
            return _type_named(name).model_validate(params)
        case {"type": name, "fields": fields}:
            return _type_named(name)(**unpack(fields, arrays))
        case {"pairs": pairs}:
            return {key: unpack(entry, arrays) for key, entry in pairs}
        case {"list": entries}:
            return [unpack(entry, arrays) for entry in entries]
        case {"tuple": entries}:
            return tuple(unpack(entry, arrays) for entry in entries)
    return description


def _type_name(value: object) -> str:
    return f"{type(value).__module__.removeprefix(_PACKAGE)}:{type(value).__name__}"


def _type_named(name: str) -> Any:
    module, _, attribute = name.partition(":")
    found = getattr(import_module(_PACKAGE + module), attribute)
    if not (isinstance(found, type) and found.__module__.startswith(_PACKAGE)):
        raise TypeError(f"{name} is not a part of a model")
    return found
