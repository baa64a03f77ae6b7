"""Fault injection for CUDA code."""
