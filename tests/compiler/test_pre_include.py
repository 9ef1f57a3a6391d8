"""A header given as an option counts as part of the source."""

import pytest

from bigtensor._launch.build import build_program


@pytest.mark.parametrize("spelling", ["--pre-include={}", "-include={}"])
def test_editing_a_pre_included_header_rebuilds(spelling, tmp_path):
    source, header = tmp_path / "k.cu", tmp_path / "value.h"
    source.write_text("__global__ void k(int* y) { *y = VALUE; }")
    for value in ("123456", "654321"):
        header.write_text(f"#define VALUE {value}\n")
        assert value in build_program(source, "k", 90, [spelling.format(header)]).ptx
