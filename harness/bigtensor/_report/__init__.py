"""Stores records and renders them."""
