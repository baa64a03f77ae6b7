"""Which function decodes which instruction."""

from collections.abc import Callable

from faultcuda._sim.ptx.operands import Instruction

Decoder = Callable[[Instruction], None]

DECODERS: dict[str, dict[str, Decoder]] = {}  # by name, then by type ("" for any)


def models(names: str, types: str = "") -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        for name in names.split():
            DECODERS.setdefault(name, {}).update(dict.fromkeys(types.split() or [""], decoder))
        return decoder

    return register
