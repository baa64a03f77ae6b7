"""The reporters: one module for each format."""

from . import json_file, terminal

REPORTERS: list[object] = [json_file, terminal]
