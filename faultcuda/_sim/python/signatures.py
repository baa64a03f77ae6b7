"""Reads a binding's parameters and outputs from its docstring, which its generator writes from CUDA's headers."""

from typing import Any, NamedTuple


class Parameter(NamedTuple):
    name: str
    c_type: str  # "" if the binding converts it by hand
    documented: str  # then the first of its documented types
    optional: bool  # only counts have defaults, of 0
    takes_none: bool


class Signature:
    def __init__(self, name: str, docstring: str) -> None:
        self.name = name
        heading = docstring.partition("\n")[0]
        documented = _entries(docstring, "Parameters")
        declarations = _split(heading[heading.find("(") + 1 : heading.rfind(")")])
        self.parameters = [_parameter(each, documented, index) for index, each in enumerate(declarations)]
        self.outputs = [kind for _, kind in _entries(docstring, "Returns")[1:]]  # after the status

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        if len(arguments) > len(self.parameters):
            raise TypeError(f"{self.name}() takes {len(self.parameters)} positional arguments ({len(arguments)} given)")
        rest = self.parameters[len(arguments) :]
        for keyword in keywords.keys() - {parameter.name for parameter in rest}:
            raise TypeError(f"{self.name}() got an unexpected or repeated keyword argument '{keyword}'")
        for parameter in rest:
            if not parameter.optional and parameter.name not in keywords:
                raise TypeError(f"{self.name}() is missing its argument '{parameter.name}'")
        return (*arguments, *(keywords.get(parameter.name, 0) for parameter in rest))


def _split(declarations: str) -> list[str]:
    parts: list[str] = []
    for piece in declarations.split(", ") if declarations else ():
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += piece
        else:
            parts.append(piece)
    return parts


def _parameter(declaration: str, documented: list[tuple[str, str]], position: int) -> Parameter:
    c_type, _, name = declaration.partition("=")[0].partition(":")[0].replace("*", "* ").strip().rpartition(" ")
    # Some functions are documented with their twin's names, so fall back on the position.
    kind = dict(documented).get(name) or "".join(kind for _, kind in documented[position : position + 1])
    return Parameter(name, c_type, "" if c_type else kind, "=" in declaration, "Optional" in declaration)


def _entries(docstring: str, section: str) -> list[tuple[str, str]]:
    """The name and the type in each unindented line of a NumPy-style section."""
    lines = docstring.split("\n")
    start = next((index for index, line in enumerate(lines) if line.strip() == section), None)
    entries = []
    if start is not None:
        margin = lines[start].index(section)
        for line, following in zip(lines[start + 2 :], [*lines[start + 3 :], ""], strict=True):
            if following.strip().startswith("---"):
                break
            if line[margin : margin + 1].strip():
                name, _, kind = line.strip().rpartition(" : ")
                for markup in (":py:obj:", "`", "~."):
                    kind = kind.replace(markup, "")
                entries.append((name, kind.partition(" or ")[0].replace("List[", "list[")))
    return entries
