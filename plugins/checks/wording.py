"""Phrases that several checks use."""

from faultcuda.plugin import Call, format_size


def resource(call: Call) -> str:
    """`128 bytes of device memory`, or `an event`."""
    name = "device memory" if call.resource == "memory" else call.resource.replace("_", " ")
    if call.size:
        return f"{format_size(call.size)} of {name}"
    return name if name.endswith("memory") else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
