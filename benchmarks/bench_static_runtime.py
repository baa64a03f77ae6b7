"""What redirecting a static runtime adds to the start of a program, which makes no CUDA call."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from faultcuda._intercept import native

LIBRARIES = Path(sysconfig.get_path("purelib"), "nvidia/cu13/lib")
ROUNDS = 201


def cpu_milliseconds(program, variables):
    _, status, usage = os.wait4(os.posix_spawn(program, [program], variables), 0)
    assert status == 0
    return 1000 * (usage.ru_utime + usage.ru_stime)


with TemporaryDirectory() as folder:
    Path(folder, "main.c").write_text("int cudaFree(void *); int main(int n) { return n > 1 && cudaFree(0); }")
    static, stripped = programs = f"{folder}/static", f"{folder}/stripped"
    subprocess.run(["cc", "-w", "main.c", LIBRARIES / "libcudart_static.a", "-o", static], cwd=folder, check=True)
    subprocess.run(["strip", shutil.copy(static, stripped)], check=True)
    variables = os.environ | native.environment(Path(folder), [], "sim", False)
    rounds = [[cpu_milliseconds(each, variables) for each in programs] for _ in range(ROUNDS)]
    redirected, left_alone = map(median, zip(*rounds, strict=True))
    print(f"redirected: {redirected:.2f} ms of CPU; stripped: {left_alone:.2f} ms; ratio {redirected / left_alone:.2f}")
