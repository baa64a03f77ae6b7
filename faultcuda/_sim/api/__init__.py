"""CUDA's rules. Importing these modules fills the table of functions."""

from faultcuda._sim.api import (  # noqa: F401
    arrays,
    attributes,
    capture,
    contexts,
    copies,
    devices,
    errors,
    events,
    executables,
    graphs,
    kernels,
    launches,
    managed,
    memory,
    modules,
    nodes,
    pointers,
    pools,
    streams,
    virtual,
)
