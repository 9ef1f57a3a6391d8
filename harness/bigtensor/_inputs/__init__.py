"""Inputs as a pure function of seed, tensor and element index."""
