"""The functions that the driver supplies to kernels: printf, assert, malloc, free and setting a graph's condition."""

import contextlib
import math
import re
import struct
from collections.abc import Callable, Iterator

import numpy as np

from faultcuda._catalog.status import ASSERT, ILLEGAL_ADDRESS, LAUNCH_FAILED
from faultcuda._sim.ptx.access import Access
from faultcuda._sim.ptx.errors import ThreadFault
from faultcuda._sim.ptx.registers import Registers
from faultcuda._sim.ptx.spaces import Space
from faultcuda._sim.ptx.values import S32, U8, U64, NdArray, bits, broadcast, uniform, unsigned
from faultcuda._sim.sizes import round_up

_CONVERSION = rb"%([-+ #0]*)(\*|\d{0,4})(?:\.(\d{0,4}))?(hh|h|ll|l|z|j|t|L)?([diouxXcspeEfFgGaA%])"
_INTEGER_BYTES = {b"hh": 1, b"h": 2, None: 4}
_MAX_WIDTH = 9999
_MAX_ASSERT_LINES = 1024


class _ThreadMemory:
    """Reads strings and printf's arguments from memory, as one thread sees it."""

    def __init__(self, regs: Registers, index: int) -> None:
        self.batch, self.lanes = regs.batch, regs.lanes[index : index + 1]
        self.next_argument = 0

    def _memory_from(self, address: int, size: int) -> NdArray:
        ((data, index, _),) = Access(Space.GENERIC, unsigned(size)).locate(self.batch, self.lanes, uniform(address))
        return data[index.item() :]

    def string(self, address: int) -> bytes:
        text = b""
        while b"\0" not in text[-256:]:
            text += self._memory_from(address + len(text), U8.itemsize)[:256].tobytes()
        return text.partition(b"\0")[0]

    def argument(self, size: int) -> int:
        """Return printf's next argument, as an unsigned integer of that many bytes."""
        address = round_up(self.next_argument, size)
        self.next_argument = address + size
        return int(self._memory_from(address, size)[0])

    def format(self, match: re.Match[bytes]) -> bytes:
        """Return the text for one of printf's conversions, such as `%-8d`."""
        flags, width, precision, length, letter = match.groups()
        if letter == b"%":
            return letter
        width = _signed(self.argument(4), 4) if width == b"*" else int(width or 0)
        precision = None if precision is None else int(precision or 0)
        prefix, text, pads_with_zeros = self._convert(flags, precision, length, letter)
        if b"-" in flags or width < 0:
            return (prefix + text).ljust(min(abs(width), _MAX_WIDTH))
        width = min(width, _MAX_WIDTH)
        if b"0" in flags and pads_with_zeros:
            return prefix + text.rjust(width - len(prefix), b"0")
        return (prefix + text).rjust(width)

    def _convert(self, flags: bytes, precision: int | None, length: bytes, letter: bytes) -> tuple[bytes, bytes, bool]:
        """Format the next argument. Return its sign or base, the rest, and whether zeros may go between them."""
        plus = b"+" if b"+" in flags else b" " if b" " in flags else b""
        if letter == b"c":
            return b"", bytes([self.argument(4) & 0xFF]), False
        if letter in b"sp":
            address = self.argument(8)
            if letter == b"p":
                return b"", b"%#x" % address if address else b"(nil)", False
            return b"", (self.string(address) if address else b"(null)")[:precision], False
        if letter in b"eEfFgGaA":
            (real,) = struct.unpack("<d", self.argument(8).to_bytes(8, "little"))
            sign = b"-" if math.copysign(1, real) < 0 else plus
            return sign, _real_digits(abs(real), flags, precision, letter), math.isfinite(real)
        size = _INTEGER_BYTES.get(length, 8)
        number = self.argument(max(size, 4)) % (1 << 8 * size)
        if letter in b"di":
            number = _signed(number, size)
            prefix = b"-" if number < 0 else plus
        else:
            prefix = {b"o": b"0", b"x": b"0x", b"X": b"0X"}.get(letter, b"") if b"#" in flags and number else b""
        digits = (b"%" + letter) % abs(number) if number or precision != 0 else b""
        return prefix, digits.rjust(precision or 0, b"0"), precision is None


def _signed(number: int, size: int) -> int:
    return number - (number >> 8 * size - 1 << 8 * size)


def _real_digits(magnitude: float, flags: bytes, precision: int | None, letter: bytes) -> bytes:
    if letter in b"aA":
        text = re.sub(r"\.?0*p", "p", magnitude.hex()).replace("0xp", "0x0p").encode()
        return text.upper() if letter == b"A" else text
    return (b"%" + b"#" * (b"#" in flags) + b".*" + letter) % (6 if precision is None else precision, magnitude)


def _each_thread(regs: Registers, *arguments: NdArray) -> Iterator[tuple[_ThreadMemory, tuple[int, ...]]]:
    columns = [broadcast(bits(argument), len(regs.lanes)).tolist() for argument in arguments]
    for index, values in enumerate(zip(*columns, strict=True)):
        yield _ThreadMemory(regs, index), values


def _printf(regs: Registers, *arguments: NdArray) -> list[NdArray]:
    """Print for each thread. Unlike C's printf, this returns how many arguments it took."""
    output, counts = [], []
    for thread, (template, values) in _each_thread(regs, *arguments):
        thread.next_argument = values
        text = thread.string(template) if template else b""
        output.append(re.sub(_CONVERSION, thread.format, text))
        counts.append(sum(each[-1] != b"%" for each in re.findall(_CONVERSION, text)) if template else -1)
    regs.batch.launch.memory.print(b"".join(output))
    return [np.array(counts, S32)]


def _assert_failed(regs: Registers, *arguments: NdArray) -> list[NdArray]:
    lines, summaries = [], []
    for thread, (condition, file, line, function, _) in _each_thread(regs, *arguments):
        what, where, inside = (thread.string(each).decode(errors="replace") for each in (condition, file, function))
        block, index = (",".join(map(str, each)) for each in regs.batch.coordinates_of(thread.lanes.item()))
        lines.append(f"{where}:{line}: {inside}: block: [{block}], thread: [{index}] Assertion `{what}` failed.\n")
        summaries.append(f"assertion `{what}` failed at {where}:{line}")
        if len(lines) == _MAX_ASSERT_LINES:
            break
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stream:
        stream.write("".join(lines).encode())
    raise ThreadFault(ASSERT, summaries[0], regs.lanes.item(0))


def _malloc(regs: Registers, sizes: NdArray) -> list[NdArray]:
    return [np.array([regs.batch.launch.memory.malloc(size) for _, (size,) in _each_thread(regs, sizes)], U64)]


def _free(regs: Registers, addresses: NdArray) -> list[NdArray]:
    for thread, (address,) in _each_thread(regs, addresses):
        if address and not regs.batch.launch.memory.free(address):
            raise ThreadFault(LAUNCH_FAILED, f"free({address:#x}) is of no live malloc", thread.lanes.item())
    return []


def _set_condition(regs: Registers, *arguments: NdArray) -> list[NdArray]:
    for thread, (handle, value) in _each_thread(regs, *arguments):
        if not regs.batch.launch.memory.set_condition(handle, value):
            raise ThreadFault(ILLEGAL_ADDRESS, f"{handle:#x} is no conditional handle", thread.lanes.item())
    return []


# Each with the sizes of its arguments.
SYSCALLS: dict[str, tuple[Callable[..., list[NdArray]], tuple[int, ...]]] = {
    "vprintf": (_printf, (8, 8)),
    "__assertfail": (_assert_failed, (8, 8, 4, 8, 8)),
    "malloc": (_malloc, (8,)),
    "free": (_free, (8,)),
    "cudaGraphSetConditional": (_set_condition, (8, 4)),
}
