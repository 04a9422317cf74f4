"""Running a user's pipeline file or module, and reporting its errors with the user's own traceback.

A *neighbour* is a module that a pipeline file imports from its own folder.
"""

import importlib.util
import sys
import traceback
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from candy_bio.core.errors import CandyError, InputError, StepError

_CALLERS_OF_STEPS = ("runtime", "pipelines", "models", "transforms", "experiments", "inspection")
_PLUMBING = (
    __file__,
    "<frozen importlib",
    *(str(Path(__file__).parents[1] / part) for part in _CALLERS_OF_STEPS),
)
"""A frame whose file name starts with one of these is left out of a user's traceback."""


class _Neighbours:
    """The modules that pipeline files import from beside themselves.

    Python keeps one module for each name, but v1/my.py and v2/my.py each need their own helper.py, as it
    is now.
    """

    def __init__(self) -> None:
        self.folders: list[str] = []
        """The folders that have been added to `sys.path`, the latest first."""
        self.current: Path | None = None
        """The folder whose neighbours are imported now."""
        self.earlier: set[str] = set()
        """The modules that were loaded before the current folder's turn began."""
        self.sources: dict[str, bytes] = {}
        """The text of each of the current neighbours when it was imported, by module name."""
        self.ran: dict[Path, dict[str, bytes]] = {}
        """For each pipeline file, its text and its neighbours' as they were run, by their relative names."""

    def run(self, module: types.ModuleType, path: Path) -> None:
        """Run a pipeline file in `module`, and note its text and that of its neighbours.

        Raises `InputError` if a library took the place of a neighbour of the same name.
        """
        self.turn_to(path.parent)
        text = path.read_bytes()
        code = compile(text, path, "exec")
        # Bytecode can outlive a quick edit, so none is read for the file or written for its neighbours.
        earlier_setting = sys.dont_write_bytecode
        sys.dont_write_bytecode = True
        try:
            exec(code, vars(module))
        finally:
            sys.dont_write_bytecode = earlier_setting
            self.sources = {name: _source(name) for name in self._imported()}
        self.ran[path] = self.texts() | {path.name: text}
        for name in set(code.co_names) & sys.modules.keys() - {path.stem}:
            if (path.parent / f"{name}.py").is_file() and not _is_from(path.parent, name):
                raise InputError(
                    f'{path} got {sys.modules[name]} for "{name}", and not the {name}.py beside it; '
                    "give that file another name"
                )

    def texts(self) -> dict[str, bytes]:
        """The text of each neighbour that has been imported, by its path within the current folder."""
        files = {name: _file(name) for name in self._imported()}
        return {
            file.relative_to(self.current).as_posix(): _source(name)
            for name, file in files.items()
            if file and self.current and file.is_relative_to(self.current)
        }

    def _imported(self) -> list[str]:
        """The current folder's modules, with those that a step imported only when it was called."""
        folder = self.current
        return [name for name in sys.modules.keys() - self.earlier if folder and _is_from(folder, name)]

    def turn_to(self, folder: Path) -> None:
        """Make imports find this folder's neighbours.

        Neighbours that were imported earlier are forgotten if they came from another folder, or have been
        edited.
        """
        imported = self._imported()
        if folder != self.current or any(self.sources.get(name) != _source(name) for name in imported):
            for name in imported:
                # One that a step imported when it was called has bytecode, which can outlive a quick edit.
                with suppress(OSError):
                    Path(getattr(sys.modules.pop(name), "__cached__", None) or "").unlink()
            self.current, self.earlier, self.sources = folder, set(sys.modules), {}
        # After the libraries, which a neighbour must not shadow, and before the folders of earlier files.
        others = [entry for entry in sys.path if entry not in self.folders]
        self.folders = [entry for entry in dict.fromkeys([str(folder), *self.folders]) if entry not in others]
        sys.path[:] = others + self.folders
        importlib.invalidate_caches()


_neighbours = _Neighbours()


def _file(module: str) -> Path | None:
    """The file of an imported module, if it has one."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).resolve() if file else None


def _source(module: str) -> bytes:
    """The bytes of an imported module's file as it is now. Empty if it has no file."""
    file = _file(module)
    return file.read_bytes() if file and file.is_file() else b""


def _is_from(folder: Path, module: str) -> bool:
    """Whether an imported module came from the file, or package, of its name in this folder."""
    top = folder / module.partition(".")[0]
    if module.startswith("candy_bio") or not (top.is_dir() or Path(f"{top}.py").is_file()):
        return False
    expected = folder.joinpath(*module.split("."))
    file = _file(module)
    if file is None:  # a package with no __init__.py
        return expected.is_dir()
    return file in (Path(f"{expected}.py").resolve(), expected.resolve() / "__init__.py")


def run_file(path: Path) -> types.ModuleType:
    """Run a Python file as it is now, and return it as a new module."""
    path = path.resolve()
    if not path.is_file():
        raise InputError(f"there is no pipeline file {path}")
    module = types.ModuleType(f"candy_bio_user_{xxhash.xxh3_64_hexdigest(bytes(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    as_user(path.name, _neighbours.run, module, path)
    return module


def files_run_for(spec: Any) -> dict[str, bytes]:
    """The text of a pipeline file and of its neighbours, by their names.

    Empty unless the spec is "file.py:object", and that file has been run.
    """
    if not isinstance(spec, str | Path) or ".py" not in str(spec):
        return {}
    stem, _, _ = str(spec).rpartition(".py")
    path = Path(f"{stem}.py").expanduser().resolve()
    if path not in _neighbours.ran:
        return {}
    imported_since = _neighbours.texts() if path.parent == _neighbours.current else {}
    return imported_since | _neighbours.ran[path]


def return_to(file: Path) -> bool:
    """Let a pipeline file's steps import its neighbours again. Returns whether others were in use."""
    folder = file.resolve().parent
    changed = folder != _neighbours.current
    if changed:
        _neighbours.turn_to(folder)
    return changed


def import_module(name: str) -> types.ModuleType:
    """Import a module that is installed, or that lies in the current folder."""
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        raise InputError(f'no module "{name}" is installed or in this folder; for a file, write {name}.py')
    return as_user(name, importlib.import_module, name)


def as_user(name: str, function: Any, *arguments: Any) -> Any:
    """Call a function that runs the code of the pipeline `name`. Its errors become a `StepError`."""
    try:
        return function(*arguments)
    except CandyError:
        raise
    except (Exception, SystemExit) as error:
        if is_exit_on_signal(error):
            raise
        raise StepError(f"pipeline {name} failed to load\n{own_traceback(error)}") from error


def is_exit_on_signal(error: BaseException) -> bool:
    """Whether an error is candy-bio's own signal handler ending the program, and no fault of the step."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, SystemExit) and frame.f_globals.get("__name__", "").startswith("candy_bio.")


def own_traceback(error: BaseException) -> str:
    """An error's traceback as text, without the frames of the code that loads and calls steps."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PLUMBING)]
    return "".join(report.format()).rstrip()
