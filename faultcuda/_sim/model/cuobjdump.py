"""Taking the PTX and the cubins out of a fat binary, where nvcc compresses them."""

from os import environ
from pathlib import Path
from shutil import which
from subprocess import run
from tempfile import TemporaryDirectory
from typing import Literal

from faultcuda._errors import Unmodelled


def extract(image: bytes, kind: Literal["ptx", "elf"]) -> list[bytes]:
    """Return each part of that kind."""
    with TemporaryDirectory(prefix="faultcuda-") as folder:
        (fat_binary := Path(folder, "code.fatbin")).write_bytes(image)
        command = [find_program(), f"--extract-{kind}", "all", fat_binary.name]
        run(command, cwd=folder, env={**environ, "LD_PRELOAD": ""}, capture_output=True)
        return [path.read_bytes() for path in sorted(Path(folder).iterdir()) if path != fat_binary]


def find_program() -> str:
    from importlib.metadata import PackageNotFoundError, files

    try:
        return next(str(file.locate()) for file in files("nvidia-cuda-cuobjdump") or () if file.name == "cuobjdump")
    except PackageNotFoundError:
        if found := which("cuobjdump"):
            return found
    raise Unmodelled(
        "The simulator needs NVIDIA's cuobjdump to read a binary's kernels. Run `pip install nvidia-cuda-cuobjdump`."
    )
