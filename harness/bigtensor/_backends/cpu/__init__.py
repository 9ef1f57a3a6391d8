"""The CPU backend, on the PTX emulator."""
