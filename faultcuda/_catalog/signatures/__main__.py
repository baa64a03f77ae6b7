"""Writes the tables from NVIDIA's headers. It needs a C compiler, pycparser, and pip for the wheels."""

import json
import subprocess
import sys
from argparse import ArgumentParser
from importlib.metadata import files
from pathlib import Path
from typing import Any

from . import FOLDER
from .headers import read_headers
from .sources import SOURCES

DOWNLOADS = Path(sys.prefix, "share", "faultcuda", "headers")


def fetch(wheel: str) -> Path:
    """Return the wheel's include folder. It is unpacked apart from the environment, which has another version."""
    target = DOWNLOADS / wheel.replace("==", "-")
    if not target.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(target), wheel]
        subprocess.run(install, check=True)
    (include,) = target.glob("nvidia/*/include")
    return include


def installed_headers(distribution: str) -> Path:
    return next(Path(str(each.locate())).parent for each in files(distribution) or () if each.parent.name == "include")


def as_json(table: dict[str, dict[str, Any]]) -> str:
    """One entry a line, so that a diff shows which functions a new release changed."""
    sections = (
        f'"{title}": {{\n' + ",\n".join(f'"{name}": {json.dumps(entry)}' for name, entry in entries.items()) + "\n}"
        for title, entries in table.items()
    )
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=FOLDER, help="the folder for the tables")
    parser.add_argument("--fetch-only", action="store_true", help="get the headers, and write nothing")
    parser.add_argument("libraries", nargs="*", help="whose tables to write; all by default")
    options = parser.parse_args()
    for source in (each for each in SOURCES if each.library in options.libraries or not options.libraries):
        for major, wheels in source.wheels.items():
            include = [fetch(wheel) for wheel in wheels]
            if not options.fetch_only:
                include += map(installed_headers, source.installed)
                (options.into / f"{source.library}.{major}.json").write_text(as_json(read_headers(source, include)))


if __name__ == "__main__":
    main()
