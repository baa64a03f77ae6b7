"""Finding the stand-in and the driver behind it."""


def problem() -> str | None:
    """Why the native shim is unavailable, with the cure. It loads nothing into this process."""
    return "the native shim is not built."
