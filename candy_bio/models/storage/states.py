"""A fitted step as JSON and plain arrays, and back. Nothing is pickled, and no constructor is called.

The JSON is made of nodes. A number, a text or None stands for itself. Any other value is a list whose first
item says its kind, as in ["tuple", [1, 2]] or ["array", 7]. An object is numbered where it comes "first", so
that a second reference to it can say "again".

An object is stored as its class's name and its state. scikit-learn's compiled objects and the like are left
to skops, which takes seconds to import and so is used for nothing else.
"""

import collections
import copyreg
import functools
import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from candy_bio.core.samples import Region
from candy_bio.models.storage.definitions import Definitions, NeedsPipelineError
from candy_bio.runtime.contents import is_definition

Node = Any
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)
}
_FOR_SKOPS = ("numpy", "scipy", "builtins")


class Writer:
    """Turns values into nodes, and gathers the arrays of all of them in `arrays`."""

    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        self.arrays: list[NDArray[Any]] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def write(self, value: Any) -> Node:
        """A value's node. This may raise anything, since a user's object is asked for its state."""
        self._seen = {}
        return self._node(value)

    def _node(self, value: Any) -> Node:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in _SEQUENCES.values():
            return [kind.__name__, [self._node(item) for item in value]]
        if kind in _MAPPINGS.values():
            return [kind.__name__, [[self._node(key), self._node(item)] for key, item in value.items()]]
        if isinstance(value, Path):
            return ["path", str(value)]
        if kind in (bytes, bytearray):
            return [kind.__name__, self._node(np.frombuffer(value, np.uint8))]
        if kind is Region:
            return [
                "region",
                self._node((np.asarray(value), value.mask, value.size_in_picture, value.to_picture)),
            ]
        if kind is np.ndarray and value.dtype == object:
            return ["objects", value.shape, self._node(value.ravel().tolist())]
        if kind is np.ndarray or isinstance(value, np.generic):
            self.arrays.append(np.asarray(value))
            return ["array" if kind is np.ndarray else "number", len(self.arrays) - 1]
        if isinstance(value, np.dtype) and value.fields is None:
            return ["dtype", value.str]
        if sparse.issparse(value):
            rows = value.tocsr()  # it keeps the order of each row's cells, and so the rounding of their sums
            fields = (rows.data, rows.indices, rows.indptr), rows.shape
            return ["sparse", value.format, sparse.isspmatrix(value), self._node(fields)]
        if kind is functools.partial:
            return ["partial", self._node((value.func, value.args, value.keywords))]
        if kind is collections.defaultdict and value.default_factory in (list, set, dict, int, float):
            return self._node(dict(value))  # fitting is over, so nothing more is added
        if is_definition(value):
            return ["definition", self.definitions.name(value)]
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        number = len(self._seen)
        self._seen[id(value)] = number, value  # kept alive, so that its id stays its own
        return ["first", number, self._tensor(value) or self._object(value)]

    def _tensor(self, value: Any) -> Node:
        """The node of a torch tensor or device, or None for any other value."""
        torch = sys.modules.get("torch")
        if torch is None:
            return None
        if isinstance(value, torch.device):
            return ["device"]
        if not isinstance(value, torch.Tensor):
            return None
        tensor = value.detach().cpu()
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        trains = value.requires_grad if isinstance(value, torch.nn.Parameter) else None
        return ["tensor", self._node(array), tensor.dtype == torch.bfloat16, trains]

    def _object(self, value: Any) -> Node:
        """The node of an object: its class and its state if that is all that it has, or else skops' form."""
        kind = type(value)
        maker, arguments, *rest = value.__reduce_ex__(2)
        state, *items = rest or [None]
        is_plain = maker is vars(copyreg)["__newobj__"] and len(arguments) == 1 and not any(items)
        if is_plain and kind.__module__.partition(".")[0] not in _FOR_SKOPS:
            return ["object", self.definitions.name(kind), self._node(state)]
        import skops.io

        data = skops.io.dumps(value)
        _trusted(skops.io.get_untrusted_types(data=data), self.definitions)
        return ["skops", self._node(data)]


class Reader:
    """Turns nodes back into values. `arrays` has the writer's arrays, under numpy's names for them."""

    def __init__(self, definitions: Definitions, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.definitions, self._arrays = definitions, arrays
        self._seen: dict[int, Any] = {}

    def read(self, node: Node) -> Any:
        """A node's value. This may raise anything if the node is damaged."""
        match node:
            case None | bool() | int() | float() | str():
                return node
            case [kind, items] if kind in _SEQUENCES:
                return _SEQUENCES[kind](self.read(item) for item in items)
            case [kind, items] if kind in _MAPPINGS:
                return _MAPPINGS[kind]({self.read(key): self.read(item) for key, item in items})
            case ["path", text]:
                return Path(text)
            case ["bytes" | "bytearray" as kind, data]:
                return (bytes if kind == "bytes" else bytearray)(self.read(data).tobytes())
            case ["region", fields]:
                return Region(*self.read(fields))
            case ["objects", shape, items]:
                return np.fromiter(self.read(items), object).reshape(shape)
            case ["array" | "number" as kind, place]:
                array = self._arrays[f"arr_{place}"]
                return array if kind == "array" else array[()]
            case ["dtype", name]:
                return np.dtype(name)
            case ["sparse", layout, is_matrix, fields]:
                rows = (sparse.csr_matrix if is_matrix else sparse.csr_array)(*self.read(fields))
                rows.check_format(full_check=True)  # or scipy would trust indices that lie outside the shape
                return rows.asformat(layout)
            case ["partial", fields]:
                function, arguments, keywords = self.read(fields)
                return functools.partial(function, *arguments, **keywords)
            case ["definition", name]:
                return self.definitions.find(name)
            case ["again", number]:
                return self._seen[number]
            case ["first", number, ["object", name, state]]:
                kind = self.definitions.find(name)
                made = self._seen[number] = kind.__new__(kind)
                return _with_state(made, self.read(state))
            case ["first", number, inner]:
                made = self._seen[number] = self._from_library(inner)
                return made
        raise ValueError("not a stored value")

    def _from_library(self, node: Node) -> Any:
        """The value of a node that only skops or torch can build."""
        if node[0] == "skops":
            import skops.io

            data = self.read(node[1])
            return skops.io.loads(data, _trusted(skops.io.get_untrusted_types(data=data), self.definitions))
        torch = importlib.import_module("torch")
        if node == ["device"]:
            return torch.device("cpu")
        _, array, is_bfloat, trains = node
        tensor = torch.from_numpy(self.read(array))
        tensor = tensor.bfloat16() if is_bfloat else tensor
        return tensor if trains is None else torch.nn.Parameter(tensor, trains)


def _trusted(names: list[str], definitions: Definitions) -> list[str]:
    """The types that skops may load although it distrusts them. Raises `NeedsPipelineError` for any other.

    skops distrusts trees and the like, whose code checks no bounds. They load once a pipeline is named.
    """
    for name in names:
        module, _, inner = name.rpartition(".")
        if definitions.pipeline is None or not isinstance(definitions.find(f"{module}:{inner}"), type):
            raise NeedsPipelineError(name)
        definitions.used_pipeline = True
    return names


def _with_state(made: Any, state: Any) -> Any:
    """Give a new object its stored state, as pickle would, and return it."""
    if state is not None and hasattr(made, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        for name, value in {**(attributes or {}), **slots}.items():
            object.__setattr__(made, name, value)
    pipelines: Any = sys.modules.get("sklearn.pipeline")
    if pipelines and isinstance(made, pipelines.Pipeline):
        made.memory = None  # it names a folder of pickles
    return made
