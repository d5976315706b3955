"""The alias for programs that are not changed: in one command, or in a whole Python environment."""

import errno
import os
import py_compile
import re
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import DistributionFinder, MetadataPathFinder
from pathlib import Path
from typing import NoReturn

from onnxkit._storage import write_file
from onnxkit._wording import quoted
from onnxkit.errors import OnnxkitError

_STARTUP = Path(__file__).absolute().parent / "startup" / "sitecustomize.py"
# A package, so that its bytecode lies inside it and goes with it.
_PACKAGE = "_onnxkit_alias"
# Python 3.18 ignores imports in a `.pth` file (PEP 829). Its successor, the `.start` file, works from 3.15,
# but makes each start import pkgutil and re.
if sys.version_info >= (3, 18):
    _SWITCH, _SWITCH_TEXT = f"{_PACKAGE}.start", f"{_PACKAGE}:install\n"
else:
    _SWITCH, _SWITCH_TEXT = f"{_PACKAGE}.pth", f"import {_PACKAGE}; {_PACKAGE}.install()\n"
_OTHER_WAYS = "Use a virtual environment, or `onnxkit alias run`."


@dataclass(frozen=True)
class Status:
    on: bool
    site_packages: str
    installed_onnx: str | None
    """The version of the real package, if the environment has it."""


def status() -> Status:
    folder = _site_packages()
    real = MetadataPathFinder.find_distributions(DistributionFinder.Context(name="onnx"))
    # A distribution without the package is the placeholder that keeps pip from installing it.
    version = next((found.version for found in real), None) if PathFinder.find_spec("onnx") else None
    is_on = all((folder / name).exists() for name in (_PACKAGE, _SWITCH))
    return Status(is_on, str(folder), version)


def turn_on() -> None:
    """Have every later process of this environment start with the alias."""
    folder = _site_packages()
    _require_writable(folder)
    if _is_managed_by_the_system(folder):
        raise OnnxkitError(f"{folder} belongs to the system's package manager. {_OTHER_WAYS}")
    module = folder / _PACKAGE / "__init__.py"
    try:
        module.parent.mkdir(exist_ok=True)
        write_file(module, _STARTUP.read_bytes())
        py_compile.compile(str(module), doraise=True)
        write_file(folder / _SWITCH, _SWITCH_TEXT.encode())
    except BaseException:
        turn_off()
        raise


def turn_off() -> None:
    folder = _site_packages()
    # The switch goes first, so that no Python starts with one that leads nowhere.
    present = [folder / name for name in (_SWITCH, _PACKAGE) if (folder / name).exists()]
    if present:
        _require_writable(folder)
    for path in present:
        remove = shutil.rmtree if path.is_dir() else os.remove
        remove(path)


def _site_packages() -> Path:
    """That of the user if onnxkit was installed with `--user`, or else that of the environment."""
    personal = Path(site.getusersitepackages())
    if site.ENABLE_USER_SITE and any(personal.glob("onnxkit-*.dist-info")):
        return personal
    return Path(sysconfig.get_path("purelib"))


def _require_writable(folder: Path) -> None:
    # The mode counts too, since it would not stop root.
    if not (os.access(folder, os.W_OK) and folder.stat().st_mode & 0o222):
        raise OnnxkitError(f"You may not write to {folder}. {_OTHER_WAYS}")


def _is_managed_by_the_system(folder: Path) -> bool:
    is_shared = sys.prefix == sys.base_prefix and folder != Path(site.getusersitepackages())
    return is_shared and Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists()


def run(command: Sequence[str]) -> NoReturn:
    """Become the command, with the alias in it and in each Python that it starts."""
    program = shutil.which(command[0]) or shutil.which(command[0], path=sysconfig.get_path("scripts"))
    if not program:
        raise FileNotFoundError(errno.ENOENT, "There is no such command", command[0])
    if (flag := _isolating_flag(command)) and not status().on:
        raise OnnxkitError(
            f"With {quoted(flag)}, Python ignores the alias in PYTHONPATH. Use `onnxkit alias on`."
        )
    paths = filter(None, [str(_STARTUP.parent), os.environ.get("PYTHONPATH")])
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    if sys.platform == "win32":
        # There `exec` would return to the shell at once. The console sends Ctrl+C to the command as well.
        signal.signal(signal.SIGINT, lambda *_: None)
        code = subprocess.call([program, *command[1:]], env=variables)
        sys.exit(code - 2**32 if code >= 2**31 else code)  # Python takes the status as a signed number.
    else:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(program, [program, *command[1:]], variables)


def _isolating_flag(command: Sequence[str]) -> str | None:
    """The option with which a Python command line asks to ignore the environment's variables."""
    if re.fullmatch(r"python[\d.]*[tw]?(\.exe)?", Path(command[0]).name.lower()):
        for argument in command[1:]:
            if not re.fullmatch(r"-[bBdEiIOPqRsSuvx]+", argument):
                break
            if set(argument) & {"E", "I"}:
                return argument
    return None
