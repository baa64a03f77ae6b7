"""Reading a user's Python file."""

import ast
import warnings

import pytest

from faultcuda._records import Frame, enclosing_lines, syntax_tree


@pytest.mark.parametrize(("text", "statements"), [('digit = "\\d"', [ast.Assign]), ("def (", []), ("\0", [])])
def test_it_never_fails_even_if_warnings_are_errors(tmp_path, text, statements):
    (tmp_path / "lib.py").write_text(text)
    with warnings.catch_warnings(action="error"):
        assert list(map(type, syntax_tree(str(tmp_path / "lib.py")).body)) == statements


@pytest.mark.parametrize(
    "function",
    ["(anonymous namespace)::fill(int)", "void fill<float>(std::vector<int>, int)", "fill(int)::{lambda()#1}"],
)
def test_the_blocks_around_a_line_end_at_its_function(tmp_path, function):
    (source := tmp_path / "lib.cu").write_text("namespace {\n  void fill(int) {\n    launch();\n  }\n}\n")
    assert [each.line for each in enclosing_lines(Frame(str(source), 3, function))] == [3, 2]
