"""One module for each library, which describes it as `LIBRARY`. Adding the module is what adds the library."""

from importlib import import_module
from pkgutil import iter_modules

from faultcuda._catalog.library import Library

LIBRARIES: tuple[Library, ...] = tuple(
    import_module(f"{__name__}.{module.name}").LIBRARY for module in iter_modules(__path__)
)
REDIRECTED = {library.name: library for library in LIBRARIES if library.is_redirected}
"""All but the driver and the runtime, by the word that names them in a spec."""
