"""The state spaces of an emulated GPU."""
