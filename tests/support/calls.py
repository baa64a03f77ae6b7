"""Small helpers around cuda-python. They import neither faultcuda nor NumPy, since some tests must start without."""

from cuda.bindings import nvrtc

PTX = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }\n\0"


def ok(result):
    """Assert that a call succeeded, and return its first output, if it has one."""
    assert int(result[0]) == 0, result
    return result[1] if len(result) > 1 else None


def struct(kind, /, **fields):
    """Make one of cuda-python's structs. `a__b=1` sets `a.b`."""
    made = kind()
    for path, value in fields.items():
        *outer, name = path.split("__")
        target = made
        for step in outer:
            target = getattr(target, step)
        setattr(target, name, value)
    return made


def compile_image(source, *options, get=None):
    """Machine code alone for `-arch=sm_*`, and otherwise PTX. `get` replaces NVRTC's function that returns it."""
    program = ok(nvrtc.nvrtcCreateProgram(source, b"kernel.cu", 0, [], []))
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    # Not bytes: Python has only one b" ", and NVRTC would overwrite it with an empty log.
    log = bytearray(ok(nvrtc.nvrtcGetProgramLogSize(program)))
    ok(nvrtc.nvrtcGetProgramLog(program, log))
    assert int(status) == 0, log.decode()
    kind = "CUBIN" if any(option.startswith("-arch=sm_") for option in options) else "PTX"
    image = bytearray(ok(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
    ok((get or getattr(nvrtc, f"nvrtcGet{kind}"))(program, image))
    ok(nvrtc.nvrtcDestroyProgram(program))
    return bytes(image)
