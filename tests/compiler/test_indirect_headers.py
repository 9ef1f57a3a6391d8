"""A header named by an option or a macro counts as part of the source."""

import pytest

from bigtensor._launch.build import build_program


@pytest.mark.parametrize("spelling", ["--pre-include={}", "-include={}"])
def test_editing_a_pre_included_header_rebuilds(spelling, tmp_path):
    source, header = tmp_path / "k.cu", tmp_path / "value.h"
    source.write_text("__global__ void k(int* y) { *y = VALUE; }")
    for value in ("123456", "654321"):
        header.write_text(f"#define VALUE {value}\n")
        assert value in build_program(source, "k", 90, [spelling.format(header)]).ptx


@pytest.mark.parametrize("include", ["#include HEADER", "#define S(x) #x\n# include S(value.h)"])
def test_editing_a_header_named_by_a_macro_rebuilds(include, tmp_path):
    source = tmp_path / "k.cu"
    source.write_text(include + "\n__global__ void k(int* y) { *y = VALUE; }")
    for value in ("123456", "654321"):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        assert value in build_program(source, "k", 90, ['-DHEADER="value.h"']).ptx
