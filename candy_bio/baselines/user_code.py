"""Running a user's file or module, and showing its faults as theirs."""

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


class _Neighbours:
    """The modules that pipeline files import from beside themselves.

    Python keeps one module for each name, but v1/my.py and v2/my.py each need their own helper.py, as it
    is now.
    """

    def __init__(self) -> None:
        self.folders: list[str] = []
        self.current: Path | None = None
        self.earlier: set[str] = set()
        """The modules that were loaded before the current folder's turn began."""
        self.sources: dict[str, bytes] = {}
        self.ran: dict[Path, dict[str, bytes]] = {}
        """For each pipeline file, its text and its neighbours' as they were run, by their relative names."""

    def run(self, module: types.ModuleType, path: Path) -> None:
        self.turn_to(path.parent)
        code = compile(text := path.read_bytes(), path, "exec")
        # Bytecode can outlive a quick edit, so none is read for the file or written for its neighbours.
        writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            exec(code, vars(module))
        finally:
            sys.dont_write_bytecode = writing
            self.sources = {name: _source(name) for name in self._imported()}
        self.ran[path] = self.texts() | {path.name: text}
        for name in set(code.co_names) & sys.modules.keys() - {path.stem}:
            if (path.parent / f"{name}.py").is_file() and not _is_from(path.parent, name):
                raise InputError(
                    f'{path} got {sys.modules[name]} for "{name}", and not the {name}.py beside it; '
                    "give that file another name"
                )

    def texts(self) -> dict[str, bytes]:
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
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).resolve() if file else None


def _source(module: str) -> bytes:
    file = _file(module)
    return file.read_bytes() if file and file.is_file() else b""


def _is_from(folder: Path, module: str) -> bool:
    """Whether the module is the one that its name leads to from the folder."""
    top = folder / module.partition(".")[0]
    if module.startswith("candy_bio") or not (top.is_dir() or Path(f"{top}.py").is_file()):
        return False
    own, file = folder.joinpath(*module.split(".")), _file(module)
    return file in (Path(f"{own}.py").resolve(), own.resolve() / "__init__.py") if file else own.is_dir()


def run_file(path: Path) -> types.ModuleType:
    """A new module, from the file's text as it is now."""
    path = path.resolve()
    if not path.is_file():
        raise InputError(f"there is no pipeline file {path}")
    module = types.ModuleType(f"candy_bio_user_{xxhash.xxh3_64_hexdigest(bytes(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    as_user(path.name, _neighbours.run, module, path)
    return module


def files_run_for(spec: Any) -> dict[str, bytes]:
    """For "file.py:object", the text of the file and of the modules that it imported from beside itself."""
    file, is_file, _ = str(spec).rpartition(".py") if isinstance(spec, str | Path) else ("", "", "")
    if not is_file or (path := Path(f"{file}.py").expanduser().resolve()) not in _neighbours.ran:
        return {}
    return (_neighbours.texts() if path.parent == _neighbours.current else {}) | _neighbours.ran[path]


def return_to(file: Path) -> bool:
    """Let a pipeline file's steps import its own neighbours again. Gives whether another's were in use."""
    folder = file.resolve().parent
    if changed := folder != _neighbours.current:
        _neighbours.turn_to(folder)
    return changed


def import_module(name: str) -> types.ModuleType:
    """An installed module, or one in the current folder."""
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        raise InputError(f'no module "{name}" is installed or in this folder; for a file, write {name}.py')
    return as_user(name, importlib.import_module, name)


def as_user(name: str, function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except CandyError:
        raise
    except (Exception, SystemExit) as error:
        if is_our_exit(error):
            raise
        raise StepError(f"pipeline {name} failed to load\n{own_traceback(error)}") from error


def is_our_exit(error: BaseException) -> bool:
    """Whether the command's handler of a signal is ending the program, and not the code that was running."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, SystemExit) and frame.f_globals.get("__name__", "").startswith("candy_bio.")


def own_traceback(error: BaseException) -> str:
    """The traceback from where the call left the code that runs steps."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PLUMBING)]
    return "".join(report.format()).rstrip()
