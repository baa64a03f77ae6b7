"""A command, with the folder and the variables that it is to run with."""

import os
import re
import shutil
from dataclasses import dataclass, replace

_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Invocation:
    command: tuple[str, ...]
    folder: str = ""
    variables: tuple[tuple[str, str | None], ...] = ()
    """What differs from faultcuda's own environment. None removes one."""

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for name, value in (os.environ | dict(self.variables)).items() if value is not None}

    @property
    def program(self) -> str:
        """The absolute path of what it runs, or "" if there is no such program."""
        name = os.path.join(self.folder, self.command[0]) if "/" in self.command[0] else self.command[0]
        found = shutil.which(name, path=dict(self.variables).get("PATH"))
        return os.path.abspath(found) if found else ""

    def with_arguments(self, arguments: list[str]) -> "Invocation":
        return replace(self, command=(self.command[0], *arguments))

    def without_env(self) -> "Invocation":
        """Return the same with no `env` or `cmake -E env` in front, as far as their options are known."""
        name, *words = self.command
        if os.path.basename(name) == "cmake" and words[:2] == ["-E", "env"]:
            del words[:2]
        elif os.path.basename(name) != "env":
            return self
        folder, variables = self.folder, [*self.variables]
        while len(words) > 1:
            if words[0] == "-C":
                folder, words = os.path.abspath(os.path.join(folder, words[1])), words[2:]
            elif words[0].startswith("--unset="):
                variables.append((words.pop(0).partition("=")[2], None))
            elif assignment := _ASSIGNMENT.fullmatch(words[0]):
                variables.append((assignment[1], assignment[2]))
                del words[0]
            else:
                break
        words = words[words[:1] == ["--"] :]
        return Invocation(tuple(words), folder, tuple(variables)) if words and words[0][:1] != "-" else self

    def as_command(self) -> list[str]:
        """Return a command that does the same from faultcuda's own folder and environment."""
        variables = dict(self.variables)
        words = [
            *(["-C", self.folder] if self.folder else []),
            *(f"--unset={name}" for name, value in variables.items() if value is None),
            *(f"{name}={value}" for name, value in variables.items() if value is not None),
        ]
        return [*(["env", *words] if words else []), *self.command]
