"""The things that a CUDA process has: devices, contexts, memory, streams, code and graphs."""
