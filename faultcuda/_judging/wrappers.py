"""Recognising a generic wrapper: a line that calls whatever it was given, as a decorator does."""

import ast
import re
from collections.abc import Iterator
from functools import cache

from faultcuda._catalog import REDIRECTED
from faultcuda._records import Frame, enclosing_lines, source_of, syntax_tree

_CUDA_FUNCTION = re.compile(rf"(cu|cuda|{'|'.join(REDIRECTED)})[A-Z]")
_NATIVE_CUDA_CALL = re.compile(rf"\b{_CUDA_FUNCTION.pattern}\w*\s*[(<]|<<<")
_NATIVE_PACK = re.compile(r"\.\.\.\s*\)")
_NATIVE_CALLEE = re.compile(r"(?<![\w.>:])(\w+)\(")


def is_generic_wrapper(frame: Frame) -> bool:
    if frame.path.endswith(".py"):
        return frame.line in _forwarding_lines(frame.path)
    source = source_of(frame)
    if not source or _NATIVE_CUDA_CALL.search(source):
        return False
    *_, head = enclosing_lines(frame)
    parameters = re.findall(r"[\s&*](\w+)\s*[,)]", source_of(head).partition("{")[0])
    return bool(_NATIVE_PACK.search(source)) or not set(parameters).isdisjoint(_NATIVE_CALLEE.findall(source))


@cache
def _forwarding_lines(path: str) -> set[int]:
    forwarding, direct = set[int](), set[int]()
    for call, parameters, variadic in _calls(syntax_tree(path)):
        lines = range(call.lineno, (call.func.end_lineno or 0) + 1)
        starred = {
            each.value.id for each in call.args if isinstance(each, ast.Starred) and isinstance(each.value, ast.Name)
        }
        name = getattr(call.func, "id", "")
        if name not in parameters and _CUDA_FUNCTION.match(getattr(call.func, "attr", name)):
            direct.update(lines)
        elif name in parameters - {"self", "cls"} or variadic in starred:
            forwarding.update(lines)
    return forwarding - direct


def _calls(tree: ast.AST) -> Iterator[tuple[ast.Call, set[str], str]]:
    """Yield each call, with the parameters of all the functions around it, and the nearest one's `*args`."""
    pending = [(tree, set[str](), "")]
    while pending:
        node, parameters, variadic = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            declared = node.args
            parameters = parameters | {
                each.arg for each in (*declared.posonlyargs, *declared.args, *declared.kwonlyargs)
            }
            variadic = declared.vararg.arg if declared.vararg else ""
        elif isinstance(node, ast.Call):
            yield node, parameters, variadic
        pending += ((child, parameters, variadic) for child in ast.iter_child_nodes(node))
