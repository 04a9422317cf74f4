"""`help()` on any exported name says how to call it."""

import importlib
import inspect

import pytest
from numpydoc.docscrape import NumpyDocString

PACKAGES = [
    "",
    ".baselines",
    ".database",
    ".hardware",
    ".imaging",
    ".metrics",
    ".model_selection",
    ".protocols",
    ".reports",
    ".rigs",
    ".simulation",
]
MODULES = [importlib.import_module(f"candy_bio{package}") for package in PACKAGES]
EXPORTED = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name in module.__all__
    if inspect.isfunction(value := getattr(module, name)) or inspect.isclass(value)
}


@pytest.mark.parametrize("name", EXPORTED)
def test_an_exported_name_documents_its_parameters(name):
    value = EXPORTED[name]
    assert value.__doc__ and not value.__doc__.startswith(f"{value.__name__}("), "it has no docstring"
    if inspect.isclass(value) and issubclass(value, BaseException):
        return
    docstring = NumpyDocString(inspect.getdoc(value))
    entries = [
        entry for title in ("Parameters", "Other Parameters", "Attributes") for entry in docstring[title]
    ]
    documented = {each.strip(" *") for entry in entries if entry.desc for each in entry.name.split(",")}
    assert set(inspect.signature(value).parameters) - documented - {"args", "kwargs"} == set()
