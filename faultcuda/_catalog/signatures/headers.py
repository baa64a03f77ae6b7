"""Reads the facts out of a library's headers, with the C preprocessor and pycparser. Only the generator uses it."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pycparser import CParser, c_ast

from faultcuda._catalog import LIBRARIES

from . import Declarator
from .sources import FOREIGN_HEADERS, PRELUDE, Source

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_RENAMING = re.compile(r"^#define (\w+) (?:\w+\()?(\w+)\)?$", re.MULTILINE)
_RETURNS = re.compile(r"\\returns?\b(.*?)(?:\\(?:note|sa\b|par\b|param\b|deprecated)|\*/)", re.DOTALL)
# C has no type for half precision.
_HIDDEN_FROM_C = re.compile(r"#if defined\(__cplusplus\)(?=\s+(cublasStatus_t|cusparseStatus_t|CUSPARSE_))")
_OPERATORS = {"+": int.__add__, "-": int.__sub__, "*": int.__mul__, "/": int.__floordiv__}
_OPERATORS |= {"<<": int.__lshift__, "|": int.__or__}
_SIZES = {"enum": 4, "int": 4, "unsigned int": 4, "unsigned long long": 8, "void*": 8}


def read_headers(source: Source, include: Sequence[Path]) -> dict[str, dict[str, Any]]:
    """Return the content of a table: the library's errors, its functions, and the types that they reach."""
    text = _preprocess(source, include, "-C", "-P")
    macros = _RENAMING.findall(_preprocess(source, include, "-dM"))
    plain_names = {symbol: name for name, symbol in macros if re.fullmatch(source.functions, name)}
    # Each comment, by the line of the code that follows it.
    comments, line, position = {}, 1, 0
    for match in re.finditer(f"({_COMMENT.pattern})\\s*", text, re.DOTALL):
        line += text.count("\n", position, position := match.end())
        comments[line] = match[1]
    nodes = CParser().parse(_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)).ext

    types = _Types(nodes)
    status = next(each.status_type for each in LIBRARIES if each.name == source.library)
    errors = {name: number for name, number in types.members_of(status).items() if number}
    functions: dict[str, Any] = {}
    for node in nodes:
        is_prototype = isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl)
        if not is_prototype or not re.fullmatch(source.functions, node.name):
            continue
        name = plain_names.get(node.name, node.name)
        parameters = enumerate(node.type.args.params if node.type.args else ())
        texts = [types.declarator(each.type, each.name or f"_{index}") for index, each in parameters]
        texts = [] if texts == ["void _0"] else texts
        directions = [source.direction(name, Declarator.parse(text)) for text in texts]
        entry = {
            "symbol": node.name,
            "returns": types.declarator(node.type.type, "").strip(),
            "parameters": [f"{direction} {text}".strip() for direction, text in zip(directions, texts, strict=True)],
            "errors": _listed_errors(comments.get(_first_line(node), ""), source, errors),
        }
        functions.setdefault(name, {key: value for key, value in entry.items() if value != name})
    return {"errors": errors, "functions": dict(sorted(functions.items())), "types": dict(sorted(types.used.items()))}


def _preprocess(source: Source, include: Sequence[Path], *flags: str) -> str:
    program = PRELUDE + "".join(f"#include <{header}>\n" for header in source.headers)
    with TemporaryDirectory() as folder:
        for name in FOREIGN_HEADERS:
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).touch()
        for name in source.headers:
            text = next(each / name for each in include if (each / name).exists()).read_text("latin-1")
            Path(folder, name).write_text(_HIDDEN_FROM_C.sub("#if 1", text), "latin-1")
        paths = [f"-I{each}" for each in (folder, *include)]
        command = ["cc", "-E", "-std=c99", "-nostdinc", "-w", *paths, *flags, "-"]
        return subprocess.run(command, input=program, stdout=subprocess.PIPE, encoding="latin-1", check=True).stdout


def _first_line(function: Any) -> int:
    """The line of its return type, which may stand above its name."""
    node = function.type.type
    while isinstance(node, c_ast.PtrDecl | c_ast.TypeDecl):
        node = node.type
    return int(node.coord.line)


def _listed_errors(comment: str, source: Source, errors: dict[str, int]) -> list[str]:
    words = {word for section in _RETURNS.findall(comment) for word in re.findall(r"\w+", section)}
    words.update(error for note in re.findall(r"\\(note\w+)", comment) for error in source.notes.get(note, ()))
    # A few of the runtime's functions list the driver's spellings.
    spellings = {word.replace("_", "").lower() for word in words}
    return [name for name in errors if name.replace("_", "").lower() in spellings]


class _Types:
    """Spells declarations, and collects in `used` the definition of each type that they mention."""

    def __init__(self, nodes: Sequence[Any]) -> None:
        self.used: dict[str, Any] = {}
        self._typedefs = {node.name: node.type for node in nodes if isinstance(node, c_ast.Typedef)}
        self._tagged: dict[str, Any] = {}
        self._constants: dict[str, Any] = {}
        pending = [node for node in nodes if not isinstance(node, c_ast.FuncDef)]
        while pending:
            pending.extend(node := pending.pop())
            if getattr(node, "decls", None) or getattr(node, "values", None):
                self._tagged[node.name] = node
            if isinstance(node, c_ast.Enumerator):
                self._constants[node.name] = node.value

    def members_of(self, enum: str) -> dict[str, int]:
        node = self._typedefs[enum].type
        return {
            each.name: self._number(each.value) for each in (node if node.values else self._tagged[node.name]).values
        }

    def declarator(self, node: Any, name: str, owner: str = "") -> str:
        """A type that has no name is called `owner.name`."""
        stars, length = 0, 0
        while isinstance(node, c_ast.ArrayDecl | c_ast.PtrDecl):
            if isinstance(node, c_ast.ArrayDecl) and owner and not stars:
                length = (length or 1) * self._number(node.dim)
            else:
                stars += 1
            node = node.type
        const = "const " if "const" in getattr(node, "quals", ()) else ""
        inner = node.type if isinstance(node, c_ast.TypeDecl) else node
        base = "void" if isinstance(node, c_ast.FuncDecl) else self._name(inner, f"{owner}.{name}")
        return f"{const}{base}{'*' * stars} {name}" + (f"[{length}]" if length else "")

    def _name(self, node: Any, fallback: str) -> str:
        if isinstance(node, c_ast.IdentifierType):
            name = " ".join(node.names)
            if name in self._typedefs and name not in self.used:
                self._define_alias(name, self._typedefs[name])
            return name
        name = node.name or fallback
        if name not in self.used:
            self._define(name, self._tagged.get(node.name, node) if node.name else node)
        return str(name)

    def _define_alias(self, name: str, node: Any) -> None:
        if not isinstance(node, c_ast.TypeDecl):
            self.used[name] = "void" if isinstance(node, c_ast.ArrayDecl) else "void*"  # An array counts as opaque.
        elif isinstance(node.type, c_ast.Enum):
            self.used[name] = "enum"
        elif (meaning := self._name(node.type, name)) != name:
            self.used[name] = meaning

    def _define(self, name: str, node: Any) -> None:
        if isinstance(node, c_ast.Enum):
            self.used[name] = "enum"
        elif not node.decls:
            self.used[name] = "void"  # Opaque.
        else:
            fields: list[str] = []
            self.used[name] = {"union" if isinstance(node, c_ast.Union) else "struct": fields}
            for index, field in enumerate(node.decls):
                assert not field.bitsize, f"{name} has a bit field"
                fields.append(self.declarator(field.type, field.name or f"_{index}", name))

    def _number(self, node: Any) -> int:
        if isinstance(node, c_ast.BinaryOp):
            return _OPERATORS[node.op](self._number(node.left), self._number(node.right))
        if isinstance(node, c_ast.ID):
            return self._number(self._constants[node.name])
        if isinstance(node, c_ast.UnaryOp) and node.op == "sizeof":
            name = self.declarator(node.expr.type, "").strip()
            while name not in _SIZES and not name.endswith("*"):
                name = self.used[name]
            return _SIZES.get(name, _SIZES["void*"])
        return int(node.value.rstrip("uUlL"), 0)
