"""The checks: one module for each thing that can go wrong. Each looks at one trial, and yields findings."""

from . import deaths, destructors, errors, leaks, recovery, releases, untouched

CHECKS = [deaths, destructors, leaks, releases, errors, recovery, untouched]
