"""HTML in which all text is escaped unless `tag` made it."""

from html import escape

from ..wording import harmless

_VOID = ("input", "meta")


class Markup(str):
    pass


def tag(element: str, /, *children: str, **attributes: str) -> Markup:
    """`class_` and `http_equiv` stand for `class` and `http-equiv`."""
    pairs = "".join(f' {name.strip("_").replace("_", "-")}="{_text(value)}"' for name, value in attributes.items())
    inner = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{element}{pairs}>" + ("" if element in _VOID else f"{inner}</{element}>"))


def _text(text: str) -> str:
    return escape(harmless(text))
