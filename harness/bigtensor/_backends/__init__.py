"""Where a case runs. A backend allocates, launches and reads windows of tensors."""
