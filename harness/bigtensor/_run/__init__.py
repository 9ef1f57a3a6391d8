"""Drives one case through the stages and records what happened."""
