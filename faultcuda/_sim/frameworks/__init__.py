"""What a framework needs of the simulator itself. Its adapter, in `_frameworks/`, turns that on."""

admitted: set[str] = set()
"""The packages whose binaries have the simulator. PyTorch and CuPy find no device unless they are here."""
