"""What users write: tensors, operations and the tests attached to them."""
