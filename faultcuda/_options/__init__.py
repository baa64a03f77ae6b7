"""The options. Each field is a pytest flag `--faultcuda-NAME`, an ini setting and a command's `--NAME`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from faultcuda._errors import UsageError

from .values import one_of, read_as, read_count, read_device, read_flag, read_size, read_text

SESSION = "faultcuda-session"
"""The name under which pytest has the plugin, once that is on."""
WORKER = "FAULTCUDA_WORKER"
"""The variable that gives a worker its job."""


class Option(NamedTuple):
    name: str
    metavar: str | None
    """None for a switch."""
    help: str
    read: Callable[[object], Any]
    repeats: bool

    @property
    def flag(self) -> str:
        return self.name.replace("_", "-")

    @property
    def argparse(self) -> dict[str, Any]:
        """Its keywords for `add_argument`. Values stay text until `read_options`, which words the errors."""
        if self.metavar is None:
            return {"action": "store_true", "default": None, "help": self.help}
        return {"action": "append" if self.repeats else "store", "metavar": self.metavar, "help": self.help}


def _option(default: Any, metavar: str | None, read: Callable[[object], Any], help: str) -> Any:
    return field(default=default, metadata={"row": (metavar, help, read, default == ())})


def _number(unit: str, low: float, high: float, expected: str) -> Callable[[object], float]:
    def read(value: object) -> float:
        text = str(value).strip().lower().removesuffix(unit).strip()
        if not re.fullmatch(r"\d+\.?\d*|\.\d+", text) or not low <= float(text) <= high:
            raise UsageError(f"expected {expected}")
        return float(text)

    return read


def _read_capability(value: object) -> tuple[int, int]:
    match = re.fullmatch(r"(?:sm_|compute_)?(\d{1,2})\.?(\d)", str(value).strip().lower())
    if not match:
        raise UsageError("expected a compute capability, such as 9.0 or sm_90")
    return int(match[1]), int(match[2])


def _read_shard(value: object) -> str:
    match = re.fullmatch(r"(\d{1,4})\s*/\s*(\d{1,4})", str(value).strip())
    if not match or not 0 < int(match[1]) <= int(match[2]):
        raise UsageError("expected I/N with I from 1 to N, such as 1/4")
    return f"{int(match[1])}/{int(match[2])}"


_read_seconds = _number("s", 0.001, 1e6, "a number of seconds above 0, such as 30")
_read_percent = _number("%", 0, 100, "a percentage from 0 to 100")


@dataclass(frozen=True)
class Options:
    device: str = _option("auto", "auto|gpu|sim", read_device, "a GPU, the simulator, or a GPU if there is one")
    inject: tuple[str, ...] = _option(
        (), "SPEC", read_text, "a fault, such as malloc=oom,nth=3; a sweep then tries only these"
    )
    sweep: bool = _option(False, None, read_flag, "fail each CUDA call of each test in turn")
    depth: str = _option(
        "sites",
        "quick|sites|full",
        one_of("quick", "sites", "full"),
        "quick shares trials among tests that make the same calls; full fails every call with each documented error",
    )
    tests: str = _option(
        "auto", "auto|none", one_of("auto", "none"), "none takes a C++ test program or ctest as one command"
    )
    only: tuple[str, ...] = _option((), "PATH", read_text, "sweep only the calls made from this file or folder")
    own: tuple[str, ...] = _option(
        (), "PATH|PACKAGE", read_text, "more code whose bugs fail the gate, such as an installed package"
    )
    max_trials: int | None = _option(None, "N", read_count, "the most trials for one test or command")
    changed: str | None = _option(
        None, "GIT_REF", read_text, "sweep only the calls that pass through a function that has changed since then"
    )
    budget: float | None = _option(
        None, "S", _read_seconds, "the seconds after which no trial starts; sites that are new get theirs first"
    )
    jobs: int | None = _option(None, "N", read_count, "how many trials of a test run at once")
    shard: str | None = _option(None, "I/N", _read_shard, "run this share of the tests, for `faultcuda merge`")
    timeout: float | None = _option(
        None, "S", _read_seconds, "the seconds after which a trial or an isolated test is a hang"
    )
    report: tuple[str, ...] = _option(
        (), "PATH", read_text, "write a report: JSON, or by its suffix .html, .sarif or .xml"
    )
    baseline: str | None = _option(None, "PATH", read_text, "the file of known findings, which do not fail the run")
    write_baseline: bool = _option(False, None, read_flag, "record this run's findings in the baseline")
    fail_under: float | None = _option(None, "PERCENT", _read_percent, "fail if fault-site coverage is below this")
    strict: bool = _option(False, None, read_flag, "fail on warnings too")
    accept: tuple[str, ...] = _option(
        (), "KIND[:PLACE]", read_text, "a kind of finding that does not fail the run, anywhere or under one place"
    )
    log: str | None = _option(None, "PATH", read_text, "append what faultcuda itself does, for a bug report")
    caches: tuple[str, ...] = _option(
        (), "PLACE", read_text, "a place, written as for at=, whose resources are never leaks"
    )
    sim_memory: int | None = _option(None, "SIZE", read_size, "the memory of each simulated device")
    sim_capability: tuple[int, int] | None = _option(
        None, "X.Y", _read_capability, "the compute capability of each simulated device"
    )
    sim_devices: int | None = _option(None, "N", read_count, "how many devices are simulated")

    def as_flags(self, prefix: str) -> list[str]:
        """The flags that give these options."""
        flags = []
        for option in OPTIONS:
            value = getattr(self, option.name)
            if value != getattr(Options, option.name):
                for each in value if option.repeats else [value]:
                    text = ".".join(map(str, each)) if isinstance(each, tuple) else each
                    flags.append(f"{prefix}{option.flag}" + (f"={text}" if option.metavar else ""))
        return flags

    def replaying(self, device: str, specs: tuple[str, ...], strict: bool) -> "Options":
        """What a replay command needs of these."""
        names = "tests", "timeout", "caches", "sim_memory", "sim_capability", "sim_devices"
        kept = {name: getattr(self, name) for name in names}
        return Options(device=device, inject=specs, strict=strict, own=(*self.own, *self.only), **kept)


OPTIONS = [Option(each.name, *each.metadata["row"]) for each in fields(Options)]
GATE_OPTIONS = ("report", "baseline", "write_baseline", "fail_under", "strict", "accept")
"""What `faultcuda merge` takes. For each that it is not given, but `report`, the shards' holds."""


def read_options(given: Mapping[str, Any], prefix: str) -> Options:
    """Check the values that a user gave, by field name. `prefix` is how their flags begin."""
    values: dict[str, Any] = {}
    for option in OPTIONS:
        if (value := given.get(option.name)) is not None:
            several = value if option.repeats and isinstance(value, list | tuple) else [value]
            read = [read_as(prefix + option.flag, each, option.read) for each in several]
            values[option.name] = tuple(read) if option.repeats else read[0]
    return Options(**values)
