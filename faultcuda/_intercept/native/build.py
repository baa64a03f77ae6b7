"""Compiling the stand-ins from csrc/ and the catalog. It needs a C compiler, and nothing of CUDA's."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from faultcuda import _catalog
from faultcuda._catalog import signatures
from faultcuda._catalog.functions import FUNCTIONS_BY_LIBRARY

from . import catalog_source
from .cuda12_symbols import CUDA_12_MARK, cuda12_symbols
from .library import DRIVER_LINK, FALLS_BACK_TO_CPU, RUNTIME, STAND_IN
from .library import NAME as DRIVER
from .stack_words import stack_words_header

SOURCES = Path(__file__).with_name("csrc")
_BRIDGE_SOURCES = SOURCES.parents[2] / "_sim" / "c" / "csrc"
_LIBRARY_STUBS = 8192  # Enough for two versions of every library.
_VERSIONED = "-Wl,--version-script,versions"
_FLAGS = ["-std=gnu11", "-O2", "-g", "-shared", "-fPIC", "-fvisibility=hidden", "-fasynchronous-unwind-tables"]
_LINKING = ["-pthread", "-ldl", "-Wl,-Bsymbolic,-z,nodelete,-z,separate-code,--disable-new-dtags,-rpath,$ORIGIN"]


def build_driver(target: Path, flags: Sequence[str] = ()) -> None:
    """Build the stand-in for libcuda.so.1, which also holds the shim. Raises OSError or CalledProcessError."""
    _build(target, DRIVER, _driver_symbols(), ["-fexceptions", "whole_shim.c", "catalog.c", DRIVER_LINK, *flags])


def build_runtime(target: Path, flags: Sequence[str] = ()) -> None:
    """Build the stand-in for the runtime, which only the simulator needs. It shares the shim of the driver's."""
    own = (_BRIDGE_SOURCES / name for name in ("runtime.c", "compilers.c", "redirect.c", "own_forks.c"))
    sources = map(str, [SOURCES / "hooks.c", SOURCES / "jumps.c", *own])
    _build(target, RUNTIME, _runtime_symbols(), [*sources, STAND_IN.name, DRIVER_LINK, _VERSIONED, *flags])


def build_bridge(target: Path, flags: Sequence[str] = ()) -> None:
    """Build the library that takes the real driver's place behind both stand-ins, on the simulator."""
    sources = (str(_BRIDGE_SOURCES / name) for name in ("bridge.c", "embedded.c", "guards.c", "remote.c"))
    _build(target, DRIVER_LINK, _driver_symbols() | _runtime_symbols(), [*sources, *flags])


def build_loops(target: Path, flags: Sequence[str] = ()) -> None:
    """Build the PTX interpreter's inner loops."""
    source = SOURCES.parents[2] / "_sim" / "ptx" / "csrc" / "loops.c"
    subprocess.run([*_compiler(), *_FLAGS, "-O3", "-g0", *flags, source, "-lm", "-o", target], check=True)


def build_new_files(target: Path, flags: Sequence[str] = ()) -> None:
    """Build the library that lists the files which a trial creates."""
    source = SOURCES.parents[2] / "_isolation" / "csrc" / "new_files.c"
    subprocess.run([*_compiler(), *_FLAGS, "-g0", *flags, source, "-ldl", "-o", target], check=True)


def build_nvml(target: Path, flags: Sequence[str] = ()) -> None:
    """Build the simulator's stand-in for NVIDIA's management library."""
    source, name = _BRIDGE_SOURCES / "nvml.c", "-Wl,-soname,libnvidia-ml.so.1"
    subprocess.run([*_compiler(), *_FLAGS, "-g0", *flags, source, name, "-o", target], check=True)


BUILDERS = {
    "standin": build_driver,
    "runtime": build_runtime,
    "libfaultcuda_driver": build_bridge,
    "loops": build_loops,
    "new_files": build_new_files,
    "nvml": build_nvml,
}
"""Each is installed beside this file, as NAME.so."""


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "cc"))


def _read_symbols(folder: Path) -> set[str]:
    lines = (folder / "exports.txt").read_text().splitlines()
    return {name for line in lines if not line.startswith("#") for name in line.split()}


@cache
def _runtime_symbols() -> set[str]:
    exports = _read_symbols(_BRIDGE_SOURCES)
    return exports | cuda12_symbols(exports)


def _driver_symbols() -> set[str]:
    """Return those that a real driver exports, and any others that the catalog or the newest headers have."""
    newest = signatures.MAJOR_VERSIONS[0]
    prototypes = (signatures.prototype(name, newest) for name in signatures.function_names(_catalog.DRIVER.name))
    declared = {each.symbol for each in prototypes if each}
    return _read_symbols(SOURCES) | declared | FUNCTIONS_BY_LIBRARY[_catalog.DRIVER].keys()


def _build(target: Path, name: str, symbols: Iterable[str], inputs: Sequence[str]) -> None:
    """Build a library called `name`. The libraries among the inputs are looked for only when it is loaded."""
    exports = {_catalog.DRIVER: _driver_symbols(), _catalog.RUNTIME: _runtime_symbols()}
    with TemporaryDirectory() as folder:
        generated = {
            "catalog.h": f'#define DRIVER_LINK "{DRIVER_LINK}"\n{catalog_source.header(exports)}',
            "catalog.c": catalog_source.tables(exports),
            "symbols.h": _symbols_header(name, symbols),
            "stack_words.h": stack_words_header(),
            "versions": f"{RUNTIME} {{ global: cuda*; __cuda*; }};",
            # As one unit its small functions are inlined, which takes a fifth off a call.
            "whole_shim.c": "".join(f'#include "{source.name}"\n' for source in sorted(SOURCES.glob("*.c"))),
            "empty.c": "",
        }
        for file, text in generated.items():
            Path(folder, file).write_text(text)
        needed = [each for each in (STAND_IN.name, DRIVER_LINK) if each in inputs]
        placeholders = [["-shared", "empty.c", f"-Wl,-soname,{each}", "-o", each] for each in needed]
        library = [*_FLAGS, "-I.", f"-I{SOURCES}", "-Wl,--no-as-needed", *inputs, *_LINKING]
        for arguments in *placeholders, [*library, f"-Wl,-soname,{name}", "-o", str(target.absolute())]:
            subprocess.run([*_compiler(), *arguments], cwd=folder, check=True)


def _symbols_header(name: str, symbols: Iterable[str]) -> str:
    runtime = _runtime_symbols()
    return (
        f"#define IS_RUNTIME {', '.join(f'{symbol in runtime:d}' for symbol in sorted(symbols))}\n"
        f"#define SYMBOLS(X) {' '.join(f'X({symbol})' for symbol in sorted(symbols))}\n"
        f"#define LIBRARY_STUBS {_LIBRARY_STUBS if name == DRIVER else 0}\n"
        f'#define CUDA_12_MARK "{CUDA_12_MARK}"\n'
        f'#define FALLS_BACK_TO_CPU "{FALLS_BACK_TO_CPU}"\n'
        f'#define UNVERSIONED_NAME "{name.rpartition(".")[0]}"\n'
    )
