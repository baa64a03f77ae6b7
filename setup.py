"""What pyproject.toml cannot say: the folders that install under another name."""

from setuptools import find_packages, setup

FOLDERS = {"faultcuda": "faultcuda", "faultcuda_plugins": "plugins", "faultcuda_kernels": "kernels"}

setup(
    package_dir=FOLDERS,
    packages=[name + suffix for name, folder in FOLDERS.items() for suffix in ["", *(f".{p}" for p in find_packages(folder))]],
    package_data={"": ["py.typed", "*.cu", "*.cuh", "*.css", "*.html", "*.js"]},
)
