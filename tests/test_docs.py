"""The docs' examples run, their links lead somewhere, and the pages that are made from the code are current."""

import ast
import os
import re
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from building import PYPI_NVCC, Toolkit, needs_header
from children import run_shell

from faultcuda._catalog import bindings
from faultcuda_plugins.reporters.wording import KINDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ONLY_OUR_PLUGIN = " ".join(f"-p no:{name}" for name in entry_points(group="pytest11").names - {"faultcuda"})
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def nvcc_variables(folder):
    """Return the environment in which `nvcc` is PyPI's, and finds the shared runtime."""
    if not PYPI_NVCC or bindings.major_version() < 13:
        pytest.skip("needs nvcc from PyPI and cuda-bindings 13")
    return Toolkit(folder).variables | {"PATH": f"{Path(PYPI_NVCC).parent}:{os.environ['PATH']}"}


def assert_prints(command, shown, folder):
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "", "PYTEST_ADDOPTS": ONLY_OUR_PLUGIN}
    if command.startswith("nvcc "):
        variables |= nvcc_variables(folder)
    if "-lgtest" in command:
        needs_header("gtest/gtest.h")
    done = run_shell(folder, "sim", f"{command} 2>&1", **variables)
    assert shown or done.status == 0, done.stdout
    patterns = [re.escape(line).replace(r"\.\.\.", ".*") + "$" for line in shown]
    pytest.LineMatcher(done.stdout.splitlines()).re_match_lines(patterns)


@pytest.mark.slow
@each_page
def test_the_examples_print_what_is_shown(page, tmp_path):
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if named := re.match(r"(?:#|//) (\w+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
        elif language == "python":
            ast.parse(text)
        elif language == "console":
            for command, *shown in (step.splitlines() for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
                assert_prints(command, shown, tmp_path)


@each_page
def test_the_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]


def test_the_page_of_findings_gives_the_fixes_that_reports_give():
    page = re.sub(r"`|\[|\]\(.*?\)", "", (ROOT / "docs/findings.md").read_text())
    assert [name for name, kind in KINDS.items() if kind.usual_fix not in page] == []


def test_the_readme_lists_every_page():
    assert set(re.findall(r"^\| \[.*\(docs/(.+)\)", PAGES[0].read_text(), re.MULTILINE)) == {p.name for p in PAGES[1:]}


@pytest.mark.parametrize("script", sorted(ROOT.glob("docs/*.py")), ids=lambda script: script.name)
def test_a_page_made_from_the_code_is_current(script):
    made = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    assert made == script.with_suffix(".md").read_text(), "run `make docs`"
