"""Connects the stages to a pytest session."""
