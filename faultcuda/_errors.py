"""The exceptions that faultcuda itself raises."""


class FaultcudaError(Exception):
    """The root of them all. The message names the cause and the cure, so it is shown without a traceback."""


class UsageError(FaultcudaError, ValueError):
    """A spec, an option or a file is wrong."""


class Unmodelled(FaultcudaError, NotImplementedError):
    """The simulator was asked for a call or an instruction that it does not model."""
