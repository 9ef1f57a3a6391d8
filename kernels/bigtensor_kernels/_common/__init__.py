"""What the operations share: argument checks, launch geometry and device helpers."""
