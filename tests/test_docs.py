"""The manual's `sh` and `python` examples run, in order, beside the sample and a model."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from conceptdet.cli.main import COMMANDS
from conceptdet.config.presets import CONF
from tests.commands import EXECUTABLE

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_shell(script, cli):
    """Plain calls run in this process, where Spark is up; anything else needs the shell."""
    lines = [line for line in script.replace("\\\n", " ").splitlines() if line.strip()]
    if all(re.fullmatch(r"conceptdet [^|<>$&;*]*|#.*", line) for line in lines):
        for words in filter(None, (shlex.split(line, comments=True) for line in lines)):
            cli(*words[1:])
    else:
        path = f"{EXECUTABLE.parent}{os.pathsep}{os.environ['PATH']}"
        shell = ["bash", "-euo", "pipefail", "-c", script]
        subprocess.run(shell, env=os.environ | {"PATH": path}, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, cli, sample, trained):
    shutil.copytree(sample, "sample")
    if page.name != "README.md":
        shutil.copytree(trained("fusion-cedd", "k=5"), "model")
    variables = {}
    for language, example in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(example, page.name, "exec"), variables)
        else:
            run_shell(example, cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_command_and_preset_is_in_the_manual():
    text = (CHECKOUT / "docs/commands.md").read_text()
    names = [*COMMANDS, *(path.stem for path in CONF.glob("presets/*.toml"))]
    assert [name for name in names if f"`{name}`" not in text] == []
