"""The examples, on a few cases each."""

import pytest

A_FEW_CASES = ("--bt-backend=cpu", "-k", "rerun or (past_2p31- and (x4096 or x2048)) or far_")


def test_first_kernel(run_suite, root):
    folder = root / "examples/first_kernel"
    assert len((folder / "test_scale.py").read_text().splitlines()) <= 20
    ran = run_suite(folder, *A_FEW_CASES)
    assert {(case["variant"], case["verdict"]) for case in ran.cases} == {
        ("buggy", "verified"),
        ("buggy", "failed"),
        ("fixed", "verified"),
        ("fixed", "probed"),
    }
    assert [finding["source"] for finding in ran.findings()] == ["int start = blockIdx.x * cols;"]


@pytest.mark.parametrize("name", ["triton_softmax", "rms_norm", "embedding", "strided"])
def test_sound_kernels(run_suite, root, name):
    if name.startswith("triton"):
        pytest.importorskip("triton")
    ran = run_suite(root / "examples" / name, *A_FEW_CASES)
    assert ran.result.ret == 0
    assert ran.verdicts() <= {"verified", "probed"}
    assert any("> 2^31" in case["boundaries"] for case in ran.cases)


def test_every_declaration_of_the_library_audit_holds(run_suite, root):
    ran = run_suite(root / "examples/library_audit", "--collect-only", "-q", "-k", "rerun")
    assert sum("-rerun]" in line for line in ran.result.outlines) == 18
