"""Which devices can run code that was compiled for an architecture."""

import re
from typing import NamedTuple

Capability = tuple[int, int]

DIRECTIVE = r"\.target\s+(?:sm|compute)_(\d{2,4})([af]?)"
_OUTSIDE_COMMENTS = re.compile(rf"^[^/\n]*?{DIRECTIVE}".encode(), re.MULTILINE)


class Target(NamedTuple):
    architecture: int
    """90 for sm_90."""
    suffix: str = ""
    """`a` for just that architecture, and `f` for its family."""

    @classmethod
    def of_ptx(cls, text: bytes) -> "Target":
        found = _OUTSIDE_COMMENTS.search(text)
        return cls(int(found[1]), found[2].decode()) if found else cls(0)

    def __str__(self) -> str:
        return f"sm_{self.architecture}{self.suffix}"

    @property
    def capability(self) -> Capability:
        return divmod(self.architecture, 10)

    def ptx_runs_on(self, device: Capability) -> bool:
        return self.machine_code_runs_on(device) if self.suffix else self.capability <= device

    def machine_code_runs_on(self, device: Capability) -> bool:
        major, minor = self.capability
        return major == device[0] and (minor == device[1] if self.suffix == "a" else minor <= device[1])
