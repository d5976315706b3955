"""Every example of the manual runs, and every link leads somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A page runs in a process of its own, since examples register rules and install the alias.
PRELUDE = """
from click.testing import CliRunner as _Runner
from onnxkit._cli import main as _main

def _command(arguments, status):
    result = _Runner().invoke(_main, arguments, catch_exceptions=False)
    assert result.exit_code == status, (arguments, result.output)
"""


def script_of(page):
    parts = []
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            parts.append(text)
            continue
        for line in re.findall(r"^\$ onnxkit (.*)", text.replace("\\\n", " "), re.MULTILINE):
            parts.append(f"_command({shlex.split(line, comments=True)}, {int(line.endswith('# exits 1'))})")
    return "\n".join(parts)


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(PRELUDE + script_of(page), "utf-8")
    for script in (ROOT / "examples/build_model.py", "page.py"):
        # On Windows a pipe has a narrower encoding than the console for which the examples are written.
        command = [sys.executable, "-X", "utf8", script]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:)([^)#\s]+)[^)]*\)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
