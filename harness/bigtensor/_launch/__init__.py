"""Compiles kernels and checks each launch before it reaches a backend."""
