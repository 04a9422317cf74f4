"""What a step is made of: the objects that it holds, and the variables that a user's functions read."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from candy_bio.runtime.workers import is_users_module


class Contents(NamedTuple):
    """All that can be reached from a value, through attributes and through a user's code."""

    objects: list[Any]
    functions: list[types.FunctionType]
    """The user's own functions and methods."""


def is_definition(value: Any) -> bool:
    """Whether the value is a class or a function, and not an object with a state."""
    if isinstance(value, type):
        return True
    return callable(value) and hasattr(value, "__name__") and not isinstance(value, types.MethodType)


def objects_in(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The value and all that it holds, but for plain numbers and text.

    Stored models tell lambdas apart by this order, so it must stay as it is.
    """
    seen = set() if seen is None else seen
    waiting = [value]
    while waiting:
        one = waiting.pop()
        if id(one) not in seen and not isinstance(one, str | int | float | types.ModuleType | None):
            seen.add(id(one))
            yield one
            waiting += reversed(_parts_of(one))


def contents_of(value: Any) -> Contents:
    """The objects in a value, a user's functions among them, and in turn whatever those functions read."""
    seen: set[int] = set()
    objects = list(objects_in(value, seen))
    functions: list[types.FunctionType] = []
    for one in objects:  # the list grows as it is read
        if isinstance(one, types.MethodType):
            objects += [*objects_in(one.__self__, seen), *objects_in(one.__func__, seen)]
        elif not is_definition(one):
            objects += objects_in(type(one), seen)
        else:
            for function in _own_functions(one):
                if function not in functions:
                    functions.append(function)
                    for variable in variables_of(function).values():
                        objects += objects_in(variable, seen)
    return Contents(objects, functions)


def variables_of(function: types.FunctionType) -> dict[str, Any]:
    """By name, what a function takes from its module, a user's other modules, its closure and defaults."""
    names = [name for code in code_in(function) for name in code.co_names]
    variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has not been assigned yet
            variables[name] = cell.cell_contents
    for value in list(variables.values()):
        if isinstance(value, types.ModuleType) and is_users_module(value.__name__):
            variables |= {name: vars(value)[name] for name in names if name in vars(value)}
    return variables | {"defaults": function.__defaults__, "keyword defaults": function.__kwdefaults__}


def names_assigned_by(function: types.FunctionType) -> set[str]:
    """The variables outside the function to which it assigns, as it would to a counter."""
    instructions = (one for code in code_in(function) for one in dis.get_instructions(code))
    return {one.argval for one in instructions if one.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}


def code_in(function: types.FunctionType) -> list[types.CodeType]:
    """The function's code, and that of the functions and comprehensions within it."""
    found = [function.__code__]
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return found


def _parts_of(value: Any) -> list[Any]:
    """The objects that a value holds directly."""
    if is_definition(value):
        return []
    parts = list(getattr(value, "__dict__", {}).values())
    if isinstance(value, functools.partial):
        parts += [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, dict):
        parts += value.values()
    elif isinstance(value, list | tuple):
        parts += value
    return parts


def _own_functions(definition: Any) -> Iterator[types.FunctionType]:
    """A function, or the methods of a class, as far as the user wrote them."""
    members = [definition]
    if isinstance(definition, type):
        members = [member for ancestor in definition.__mro__ for member in vars(ancestor).values()]
    for member in members:
        function = member.fget if isinstance(member, property) else inspect.unwrap(member)
        if isinstance(function, types.FunctionType) and _is_users(function):
            yield function


def _is_users(function: types.FunctionType) -> bool:
    """Whether the function is from one of the user's own files, or from their script or notebook."""
    module = function.__globals__.get("__name__", "")
    if module not in sys.modules:  # it was sent to a worker, or its file has been run again since
        return "__file__" in function.__globals__
    return module == "__main__" or is_users_module(module)
