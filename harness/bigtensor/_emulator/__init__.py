"""Executes PTX with NumPy, threads as vector lanes. docs/emulator.md says what is modelled."""
