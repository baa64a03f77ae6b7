"""The variables that `ctest --preset` gives to every test. CTest's own listing leaves them out."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_MACRO = re.compile(r"\$(p?env)?\{([^}]*)\}")
Preset = dict[str, Any]


def preset_variables(command: list[str]) -> dict[str, str]:
    """CTest has read the same files by now, and has refused bad ones."""
    named = re.search(r"\0--preset[=\0]([^\0]+)", "\0".join(command))
    if not named:
        return {}
    files = list(dict(_read([Path("CMakeUserPresets.json"), Path("CMakePresets.json")])).values())
    test = _resolve(files, "testPresets", named[1])
    inherits = test.get("inheritConfigureEnvironment", True)
    configure = _resolve(files, "configurePresets", test.get("configurePreset", "")) if inherits else {}
    given = {**configure.get("environment", {}), **test.get("environment", {})}
    texts: dict[str, str] = {name: value for name, value in given.items() if value is not None}
    source = Path.cwd()
    macros = {"sourceDir": source, "sourceParentDir": source.parent, "sourceDirName": source.name, "fileDir": source}
    words = {**macros, "presetName": named[1], "hostSystemName": "Linux", "dollar": "$", "pathListSep": os.pathsep}

    def expand(match: re.Match[str]) -> str:
        kind, name = match.groups()
        if kind == "env" and name in texts:
            return _MACRO.sub(expand, texts[name])
        return os.environ.get(name, "") if kind else str(words.get(name, configure.get(name, "")))

    return {name: _MACRO.sub(expand, text) for name, text in texts.items()}


def _read(paths: list[Path]) -> list[tuple[Path, Preset]]:
    files = []
    for path in paths:
        with suppress(OSError, ValueError):
            content = json.loads(path.read_text("utf-8-sig"))
            files += [(path.resolve(), content), *_read([path.parent / each for each in content.get("include", ())])]
    return files


def _resolve(files: list[Preset], kind: str, name: str) -> Preset:
    """Return the preset with what it inherits. An earlier parent wins over a later one."""
    preset: Preset = next((each for file in files for each in file.get(kind, ()) if each["name"] == name), {})
    parents = [inherits] if isinstance(inherits := preset.get("inherits", []), str) else inherits
    merged: Preset = {}
    for each in *(_resolve(files, kind, parent) for parent in reversed(parents)), preset:
        merged = merged | each | {"environment": merged.get("environment", {}) | each.get("environment", {})}
    return merged
