"""Sound kernels that an overflow detector could mistake for faulty ones."""

import pytest
from entries import HALF, double, double_rows

import bigtensor as bt

hashed = bt.cuda("wrapping.cu", "hashed")
unsigned_indices = bt.cuda("wrapping.cu", "unsigned_indices")


@pytest.mark.parametrize("mixer", ["Fibonacci", "Congruential", "Murmur", "Philox", "Declared"])
@double.test(dtypes=HALF)
def test_hashed(x, y, n, mixer):
    hashed[mixer](x, y, n, grid=bt.cdiv(n, 256), block=256)


@double_rows.test(
    dtypes=HALF, dims={"cols": bt.dim(min=2)}, where=lambda rows, cols: rows * cols < 2**32
)
def test_unsigned_indices(x, y, cols):
    bits = (cols - 1).bit_length()
    magic = 2**32 * (2**bits - cols) // cols + 1
    unsigned_indices(x, y, x.size, cols, magic, bits - 1, grid=bt.cdiv(x.size, 256), block=256)
