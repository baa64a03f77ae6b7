"""What pyproject.toml cannot say: the folders that install under another name, and how the native shim is built."""

import sys
from pathlib import Path
from subprocess import CalledProcessError

from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

FOLDERS = {"faultcuda": "faultcuda", "faultcuda_plugins": "plugins", "faultcuda_kernels": "kernels"}

if sys.platform == "linux":
    sys.path.insert(0, str(Path(__file__).parent))
    from faultcuda._intercept.native.build import BUILDERS
else:
    BUILDERS = {}


class BuildStandIn(build_ext):
    """Each is a plain shared library, which does not depend on Python's version."""

    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + ".so"

    def build_extension(self, ext: Extension) -> None:
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            BUILDERS[target.stem](target)
        except (OSError, CalledProcessError) as error:
            raise CompileError(f"{error}. faultcuda will have only its Python shim.") from None


class BuildForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


def subpackages(folder: str) -> list[str]:
    return find_namespace_packages(folder, exclude=["*__pycache__"])


setup(
    package_dir=FOLDERS,
    packages=[*FOLDERS, *(f"{name}.{each}" for name, folder in FOLDERS.items() for each in subpackages(folder))],
    package_data={"": ["py.typed", "*.cu", "*.cuh", "*.css", "*.c", "*.h", "*.txt", "*.json", "*.hpp", "*.cmake"]},
    ext_modules=[Extension(f"faultcuda._intercept.native.{name}", [], optional=True) for name in BUILDERS],
    cmdclass={"build_ext": BuildStandIn, "bdist_wheel": BuildForAnyPython},
)
