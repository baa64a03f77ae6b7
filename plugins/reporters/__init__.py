"""Reporters."""

REPORTERS: list[object] = []
