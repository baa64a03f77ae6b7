"""Which installed distribution a file belongs to."""

import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import unquote, urlsplit


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass(frozen=True)
class Distribution:
    folder: Path
    """Its `NAME-VERSION.dist-info`."""

    @property
    def name(self) -> str:
        return canonical(self.folder.stem.partition("-")[0])

    def __str__(self) -> str:
        return f"{self.name} {self.folder.stem.partition('-')[2]}".strip()

    @cached_property
    def source(self) -> Path | None:
        """The local folder or archive that it was installed from."""
        with suppress(KeyError, TypeError, ValueError):
            url = urlsplit(json.loads(self._read("direct_url.json"))["url"])
            return Path(unquote(url.path)).resolve() if url.scheme == "file" else None
        return None

    def has_file(self, relative: str) -> bool:
        return f"\n{relative}," in self._record

    def has_binary(self, name: str) -> bool:
        return f"/{name}," in self._record or self.has_file(name)

    def has_package(self, name: str) -> bool:
        return f"\n{name.replace('.', '/')}/" in self._record or f"\n{name}." in self._record

    @cached_property
    def _record(self) -> str:
        return "\n" + self._read("RECORD")

    def _read(self, name: str) -> str:
        return PathDistribution(self.folder).read_text(name) or ""


@cache
def _distributions_in(folder: Path) -> list[Distribution]:
    with suppress(OSError):
        return [Distribution(folder / name) for name in sorted(os.listdir(folder)) if name.endswith(".dist-info")]
    return []


def installed_distributions() -> list[Distribution]:
    return [
        each for entry in dict.fromkeys(sys.path) if os.path.isabs(entry) for each in _distributions_in(Path(entry))
    ]


@cache
def distribution_of(path: str) -> Distribution | None:
    """Return the one that lists the file. Cython names a file from its package on, and that is enough."""
    file = Path(os.path.normpath(path))
    if not file.is_absolute():
        packages = (".".join(folder.parts) for folder in file.parents[:-1])
        return next((each for name in packages for each in installed_distributions() if each.has_package(name)), None)
    for folder in file.parents:
        for each in _distributions_in(folder):
            if each.has_file(str(file.relative_to(folder))):
                return each
    return None


@cache
def distribution_of_binary(name: str) -> Distribution | None:
    return next((each for each in installed_distributions() if each.has_binary(name)), None)
