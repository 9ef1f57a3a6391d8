"""Turns a declaration into cases. Nothing here depends on the machine or the seed."""
