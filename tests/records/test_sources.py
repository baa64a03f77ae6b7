"""Reading a user's Python file."""

import ast
import warnings

import pytest

from faultcuda._records import syntax_tree


@pytest.mark.parametrize(("text", "statements"), [('digit = "\\d"', [ast.Assign]), ("def (", []), ("\0", [])])
def test_it_never_fails_even_if_warnings_are_errors(tmp_path, text, statements):
    (tmp_path / "lib.py").write_text(text)
    with warnings.catch_warnings(action="error"):
        assert list(map(type, syntax_tree(str(tmp_path / "lib.py")).body)) == statements
