"""`bigtensor report`, and the report that a pytest run leaves."""

import subprocess
import sys

from bigtensor._cli import main
from bigtensor._report.results import load_results, save_results
from tests.report.samples import case, failure, run


def test_the_default_folder_is_that_of_a_pytest_run(tmp_path, monkeypatch):
    folder = tmp_path / "reports" / "latest"
    folder.mkdir(parents=True)
    save_results(run(failure()), folder)
    monkeypatch.chdir(tmp_path)
    assert main(["report"]) == 0
    assert "1 of 1 case failed" in (folder / "index.html").read_text()


def test_output_goes_to_another_folder(tmp_path):
    save_results(run(case()), tmp_path)
    assert main(["report", str(tmp_path / "results.json"), "-o", str(tmp_path / "a" / "b")]) == 0
    written = {file.name for file in (tmp_path / "a" / "b").iterdir()}
    assert written == {"index.html", "summary.md", "history.json"}
    assert not (tmp_path / "index.html").exists()


def test_an_output_folder_that_cannot_be_made_is_named(tmp_path, capsys):
    save_results(run(case()), tmp_path)
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "results.json")]) == 2
    assert f"cannot write to {tmp_path / 'results.json'}" in capsys.readouterr().err


def test_shards_that_emulated_different_cards_are_not_merged(tmp_path, capsys):
    for length, arch in enumerate(["sm_80", "sm_90"]):
        (tmp_path / arch).mkdir()
        save_results(
            run(case(length=length), backend="cpu", device={"arch": arch}), tmp_path / arch
        )
    assert main(["merge", *map(str, sorted(tmp_path.iterdir())), "-o", str(tmp_path)]) == 2
    assert "emulated sm_80, but" in capsys.readouterr().err


def test_merged_shards_add_up_their_expected_failures(tmp_path):
    for number in (1, 2):
        (tmp_path / str(number)).mkdir()
        shard = run(failure(length=number), shard=f"{number}/2", expected_failures=1)
        save_results(shard, tmp_path / str(number))
    main(["merge", *map(str, sorted(tmp_path.iterdir())), "-o", str(tmp_path)])
    assert load_results(tmp_path).run["expected_failures"] == 2
    assert "No unexpected failures" in (tmp_path / "summary.md").read_text()


def test_missing_results_are_one_line_and_status_2(tmp_path):
    command = [sys.executable, "-m", "bigtensor", "report", str(tmp_path)]
    ran = subprocess.run(command, capture_output=True, text=True)
    file = tmp_path / "results.json"
    assert ran.returncode == 2
    assert ran.stderr == f"bigtensor: cannot read {file}: No such file or directory\n"


def test_jinja_is_not_imported_until_a_report_is_written():
    code = "import sys, bigtensor.plugin, bigtensor._session.collection; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "bigtensor._session.reporting" in modules
    assert "jinja2" not in modules


def test_a_pytest_run_writes_the_report_that_the_command_rebuilds(pytester, run_suite):
    pytester.makepyfile(
        """
        import bigtensor as bt

        @bt.op(inputs={"x": bt.floats("n")}, outputs={"y": bt.floats("n")}, independent="n")
        def double(x):
            return 2 * x

        @double.test(dtypes=["float32"])
        def test_double(x, y):
            raise RuntimeError("no kernel yet")
        """
    )
    ran = run_suite("--bt-shape=n=3")
    files = [ran.folder / name for name in ("index.html", "summary.md", "history.json")]
    written = [file.read_text() for file in files]
    assert f"report: {files[0]}" in ran.output
    assert ran.document["run"]["exit_status"] == ran.result.ret == 1
    assert "no kernel yet" in written[0]
    assert main(["report", str(ran.folder)]) == 0
    assert [file.read_text() for file in files] == written
