"""What the page and the Markdown summary say, without a browser."""

import math
from collections import Counter

import pytest

from bigtensor._causes import stray_access
from bigtensor._declare.timing_options import TimingOptions
from bigtensor._records import Finding, LaunchRecord
from bigtensor._report.accuracy import EXACT_ROW, TOP, accuracy
from bigtensor._report.digest import failure_groups
from bigtensor._report.page import picture_path
from bigtensor._report.performance import comparisons
from bigtensor._report.results import RunFacts
from bigtensor._report.terminal import summary_lines
from bigtensor._report.wording import failure_text, headline
from bigtensor._run.benchmark import speed_figures
from tests.report.samples import big_run, case, failure, run, timing


@pytest.mark.parametrize(
    ("counts", "facts", "state", "title"),
    [
        ({"verified": 2}, {}, "verified", "All 2 cases verified"),
        ({"verified": 2, "probed": 1}, {}, "probed", "No failures in 3 cases"),
        ({"verified": 2, "not_reached": 1}, {}, "verified", "No failures in 2 cases"),
        ({"verified": 2, "failed": 1}, {}, "failed", "1 of 3 cases failed"),
        ({"not_reached": 2}, {}, "not_reached", "Nothing was verified or probed"),
        ({}, {}, "not_reached", "Nothing was verified or probed"),
        ({"verified": 2}, {"errors": {"a": "b"}}, "not_reached", "1 case could not be checked"),
        (
            {"verified": 2},
            {"exit_status": 2},
            "not_reached",
            "No kernel failed, but the run did not pass",
        ),
    ],
)
def test_the_headline_claims_no_more_than_the_run_showed(counts, facts, state, title):
    found = headline(Counter(counts), RunFacts(**facts))
    assert (found.state, found.title) == (state, title)


def test_variants_of_one_operation_share_an_accuracy_chart():
    cases = [
        case(variant="plain", length=1000, error_share=0.001),
        case(variant="plain", length=1001, error_share=0.1),
        case(variant="kahan", length=1000, error_share=0.0),
        case(variant="kahan", length=2**20, error_share=math.inf),
        failure(variant="plain", length=5, error_share=0.0),
        case("test_namesake", dims={"rows": 3}),
    ]
    summed, namesake = accuracy(cases)
    plain, kahan = summed.charts[0].series
    assert (plain.name, kahan.name) == ("test_sum[plain]", "test_sum[kahan]")
    assert [point.case.error_share for point in plain.points] == [0.1]
    assert [point.y for point in kahan.points] == [EXACT_ROW, TOP]
    assert namesake.tests == ["test_namesake"]


def test_timings_are_grouped_by_shape_or_by_study():
    rivals, alone, study = comparisons(
        [
            case(length=1, timing=timing(200, study="Block size", label="64")),
            case(length=2, timing=timing(100, study="Block size", label="128")),
            case("test_torch", timing=timing(200, peer="torch")),
            case(variant="kahan", timing=timing(100)),
            case(dtype="float16", timing=timing(1, share_of_copy=None)),
        ]
    )
    fast, slow = rivals.bars
    assert (fast.label, slow.label) == ("test_sum[kahan]", "test_torch")
    assert fast.length == pytest.approx(2 * slow.length)
    assert fast.length / rivals.ceiling == pytest.approx(2500 / 3000)
    assert fast.low < fast.length < fast.high
    assert (alone.ceiling, alone.bars[0].gb_per_s) == (None, None)
    assert (study.title, [bar.label for bar in study.bars]) == ("Block size", ["64", "128"])


def test_benchmarks_stay_out_of_the_matrix_and_name_their_library(write_report, tmp_path):
    options = TimingOptions(cache="cold", peer="cuBLAS")
    figures = speed_figures([1e-3, 2e-3, 3e-3], 3e12, 10**9, options) | {"peer": options.peer}
    write_report(run(case(), case("test_library", timing=figures)))
    page = (tmp_path / "index.html").read_text()
    assert 'data-test="test_sum"' in page
    assert 'data-test="test_library"' not in page
    assert '<span class="tag">cuBLAS</span>' in page
    assert '<strong data-name="GB/s">500</strong>' in page


def test_guesses_from_value_patterns_give_way_to_a_failure_on_plain_values():
    def wrong(length, values):
        return failure(length=length, values=values, findings=[Finding("wrong_value", "", values)])

    patterned = [wrong(3, "tiny"), wrong(4, "large")]
    assert len(failure_groups(patterned)) == 2
    (group,) = failure_groups([*patterned, wrong(9, "uniform")])
    assert (group.finding.cause, len(group.cases)) == ("uniform", 3)


def test_one_wrap_that_lands_in_different_places_is_one_cause():
    def stray(length, index):
        return failure(length=length, findings=[Finding("stray_write", "", stray_access(index))])

    groups = failure_groups([stray(3, -(2**31)), stray(4, -(2**31) + 586), stray(5, 5)])
    assert [len(group.cases) for group in groups] == [2, 1]


def wrap(length, line, source, message="it wrapped"):
    return failure(length=length, findings=[Finding("overflow", message, "", "k.cu", line, source)])


@pytest.mark.parametrize(
    ("later", "message", "lines"),
    [
        ("y[start + col] = 0;", "it wrapped", [4]),
        ("y[at + col] = 0;", "it wrapped and reached an address on line 6 (block 1)", [4]),
        ("int other = head * rows;", "it wrapped and reached an address on line 61", [6, 4]),
        ("int start = blockIdx.y * rows;", "it wrapped", [6, 4]),
    ],
    ids=["uses it", "reached by it", "unrelated", "another kernel's"],
)
def test_a_narrow_variable_is_one_cause_that_points_at_its_line(later, message, lines):
    groups = failure_groups([wrap(1, 6, later), wrap(2, 4, "int start = row * cols;", message)])
    assert [group.finding.line for group in groups] == lines
    assert sum(len(group.cases) for group in groups) == 2


@pytest.mark.parametrize("kind", ["wrong_value", "unwritten", "illegal_access", "timeout"])
def test_a_failure_with_no_line_names_its_kernels_and_their_files(kind, write_report, tmp_path):
    launches = [LaunchRecord(name, [1], [1], 0, defined_at=f"{name}.cu:7") for name in "aba"]
    failed = failure(findings=[Finding(kind, "seen")], launches=launches)
    write_report(run(failed))
    written = [(tmp_path / name).read_text() for name in ("index.html", "summary.md")]
    for text in (*written, failure_text(failed), "\n".join(summary_lines([failed]))):
        assert (text.count("a at a.cu:7"), text.count("b at b.cu:7")) == (1, 1)


def test_a_slight_loss_to_a_peer_is_not_rounded_to_a_tie():
    def steady(median_us, **fields):
        return timing(median_us, **fields) | {"q1_us": median_us, "q3_us": median_us}

    timed = [case(timing=steady(1000)), case("test_torch", timing=steady(998, peer="torch"))]
    assert any("0.998 times as fast as torch, so slower" in line for line in summary_lines(timed))


def test_a_peer_is_set_only_against_the_same_work():
    def peer(median_us, **fields):
        return case("test_torch", timing=timing(median_us, peer="torch"), **fields)

    timed = [case(timing=timing(100)), peer(80), peer(101), peer(300, params={"act": "relu"})]
    (group,) = comparisons(timed)
    assert [bar.against_peer for bar in group.bars if bar.timing.peer] == [
        "test_sum is 0.80 times as fast as torch, so slower",
        "test_sum is 1.01 times as fast as torch, within the spread",
        "",
    ]
    assert any("0.80 times as fast" in line for line in summary_lines(timed))


def test_the_picture_covers_the_wrong_cells():
    assert picture_path(["#..#", "....", ".##."]) == "M0 0h1v1h-1zM3 0h1v1h-1zM1 2h2v1h-2z"


def test_the_page_says_what_limits_the_coverage(write_report, tmp_path):
    write_report(
        run(
            case(excluded={"> 2^32": "length is at most 4096"}, tolerance={"y": "4 ulps"}),
            case(length=2, verdict="not_reached", reason="needs 96 GiB"),
            case(length=3, warnings=["all zeros would have passed"]),
            errors={"test_ops.py::test_mean": "the reference raised"},
        )
    )
    before_the_table = (tmp_path / "index.html").read_text().partition('id="cases"')[0]
    for text in ("at most 4096", "y: 4 ulps", "needs 96 GiB", "all zeros", "the reference raised"):
        assert text in before_the_table


@pytest.mark.parametrize(("warned", "is_shown"), [(1, False), (2, True)])
def test_the_summary_names_a_frequent_warning(warned, is_shown, write_report, tmp_path):
    write_report(run(*(case(length=n, warnings=["y: weak"] * (n < warned)) for n in range(4))))
    assert ("such as 'y: weak'" in (tmp_path / "summary.md").read_text()) == is_shown


def test_a_run_of_1200_cases_is_small_enough_to_publish(write_report, tmp_path):
    write_report(big_run(1200))
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2_000_000


def test_users_text_stays_text_in_the_markdown_summary(write_report, tmp_path):
    markdown_it = pytest.importorskip("markdown_it")
    text = "a|b ` <img src=x> **bold** [link](x)\n```\n# title\n\\| `"
    finding = Finding("wrong_value", text, text, text, 3, text)
    write_report(run(case(text, length=1)))
    cases = [failure(text, findings=[finding]), case(text, timing=timing(label=text))]
    write_report(run(*cases, day=2, commit=text, errors={text: text}))
    parser = markdown_it.MarkdownIt("commonmark").enable("table")
    html = parser.render((tmp_path / "summary.md").read_text())
    assert "&lt;img src=x&gt; **bold** [link](x)" in html
    assert [tag for tag in ("<img", "<strong", "<a ", "<h1") if tag in html] == []
    assert "<td>✕ failed</td>" in html
