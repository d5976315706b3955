"""`onnxkit alias`, in virtual environments that the tests make."""

import json
import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import onnxkit

WHICH = "import onnx; print(onnx.ModelProto.__module__.split('.')[0])"
IN_A_WORKER = """
import multiprocessing

def which():
    import onnx.helper
    return onnx.helper.__name__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(which))
"""


class Environment:
    """A virtual environment that borrows onnxkit and its dependencies, and has an `onnx` of its own."""

    def __init__(self, folder, **options):
        venv.create(folder, symlinks=os.name != "nt", **options)
        paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
        self.folder, self.packages = folder, Path(paths["purelib"])
        self.python = str(Path(paths["scripts"], "python"))
        self.link = self.packages / "borrowed.pth"
        borrowed = [str(Path(onnxkit.__file__).parents[1]), *filter(is_site_folder, sys.path)]
        self.link.write_text("\n".join(borrowed), encoding="utf-8")
        (self.packages / "onnx.py").write_text("class ModelProto: pass", encoding="utf-8")

    def run(self, *arguments, **variables):
        variables = {**os.environ, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "1", **variables}
        command = [self.python, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)

    def alias(self, *arguments, **variables):
        return self.run("-m", "onnxkit", "alias", *arguments, **variables)

    def prints(self, *arguments):
        done = self.run(*arguments)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    def is_on(self):
        return json.loads(self.alias("status", "--json").stdout)["on"]

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.packages.rglob("*")}


def is_site_folder(path):
    return path.endswith(("site-packages", "dist-packages"))


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "an environment")


def test_on_and_off(environment):
    before = environment.files()
    assert not environment.is_on()
    assert [environment.alias("on").returncode for _ in range(2)] == [0, 0]
    assert environment.is_on() and environment.files().items() > before.items()
    assert environment.prints("-I", "-c", WHICH) == "onnxkit"
    version = "import importlib.metadata as m; print(m.version('onnx'), m.version('onnx')); "
    assert environment.prints("-c", version + WHICH).split() == ["1.24.0", "1.24.0", "onnxkit"]
    assert [environment.alias("off").returncode for _ in range(2)] == [0, 0]
    assert environment.files() == before
    assert environment.prints("-c", WHICH) == "onnx"


def test_a_python_that_never_imports_onnx_loads_one_module_more(environment):
    modules = ("-c", "import sys; print(*sys.modules)")
    before = set(environment.prints(*modules).split())
    environment.alias("on")
    assert set(environment.prints(*modules).split()) - before == {"_onnxkit_alias"}


def test_python_works_after_onnxkit_is_uninstalled(environment):
    environment.alias("on")
    environment.link.unlink()
    (environment.packages / "onnxkit").mkdir()
    assert environment.prints("-c", WHICH) == "onnx"
    listing = "import importlib.metadata as m; print([*m.distributions(name='onnx')])"
    assert environment.prints("-c", listing) == "[]"


@pytest.mark.skipif(os.name == "nt", reason="a folder has no mode there")
def test_a_read_only_environment_is_refused(environment):
    before = environment.files()
    environment.packages.chmod(0o555)
    done = environment.alias("on")
    environment.packages.chmod(0o755)
    assert done.returncode == 1 and str(environment.packages) in done.stderr
    assert "Traceback" not in done.stderr and environment.files() == before


def test_an_install_for_one_user_turns_it_on_for_that_user(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    monkeypatch.delenv("PYTHONNOUSERSITE", raising=False)
    environment = Environment(tmp_path / "shared", system_site_packages=True)
    personal = Path(environment.prints("-c", "import site; print(site.getusersitepackages())"))
    (personal / "onnxkit-0.dist-info").mkdir(parents=True)
    before = environment.files()
    assert environment.alias("on").returncode == 0
    assert environment.files() == before
    assert environment.prints("-c", WHICH) == "onnxkit"
    assert environment.prints("-s", "-c", WHICH) == "onnx"
    environment.alias("off")
    assert [path.name for path in personal.iterdir()] == ["onnxkit-0.dist-info"]


def test_the_python_of_a_package_manager_is_refused(cli, tmp_path, monkeypatch):
    (tmp_path / "EXTERNALLY-MANAGED").touch()
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    monkeypatch.setattr(site, "ENABLE_USER_SITE", False)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    result = cli("alias", "on")
    assert result.exit_code == 1 and "package manager" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["EXTERNALLY-MANAGED"]


def test_run_reaches_workers_and_writes_nothing(environment):
    (environment.folder / "job.py").write_text(IN_A_WORKER, encoding="utf-8")
    before = environment.files()
    assert environment.alias("run", "--", environment.python, "job.py").stdout.strip() == "onnxkit.helper"
    assert environment.files() == before


def test_run_passes_on_arguments_status_and_the_users_sitecustomize(environment, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mine = 7", encoding="utf-8")
    script = f"import sys, sitecustomize; print(sys.argv[1:]); {WHICH}; sys.exit(sitecustomize.mine)"
    nested = [environment.python, "-m", "onnxkit", "alias", "run", environment.python]
    done = environment.alias("run", *nested, "-c", script, "--help", "--", "a b", PYTHONPATH=str(tmp_path))
    assert (done.returncode, done.stdout.splitlines()) == (7, ["['--help', '--', 'a b']", "onnxkit"])


def test_run_never_falls_back_on_the_real_package(environment, tmp_path):
    other = Environment(tmp_path / "other")
    other.link.unlink()
    for command in ([other.python], [environment.python, "-I"], ["no-such-command"]):
        done = environment.alias("run", "--", *command, "-c", WHICH)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
