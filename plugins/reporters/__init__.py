"""The reporters: one module for each format."""

from . import html_page, json_file, junit, sarif, terminal

REPORTERS: list[object] = [json_file, html_page, junit, sarif, terminal]
