"""Phrases that several checks use."""

from dataclasses import replace

from faultcuda.plugin import Call, Raised, format_size


def resource(call: Call) -> str:
    """`128 bytes of device memory`, or `an event`."""
    name = "device memory" if call.resource == "memory" else call.resource.replace("_", " ")
    if call.size:
        return f"{format_size(call.size)} of {name}"
    return name if name.endswith("memory") else f"{'an' if name[0] in 'aeiouN' else 'a'} {name}"


def first_line(raised: Raised) -> str:
    return str(replace(raised, message=raised.message.strip())).partition("\n")[0]
