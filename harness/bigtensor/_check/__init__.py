"""Compares what a kernel did with what it should have done."""
