"""The fixtures that the other tests share."""

TWO_TESTS = """
import importlib

seen = []

def test_first(pytester):
    seen.append(importlib.import_module("library"))

def test_second():
    assert importlib.import_module("library") is seen[0]
"""


def test_a_module_first_imported_beside_pytester_is_not_loaded_twice(pytester, run_suite, root):
    pytester.makeconftest((root / "tests/conftest.py").read_text())
    pytester.makepyfile(library="", test_two=TWO_TESTS)
    run_suite("-p", "pytester").result.assert_outcomes(passed=2)
