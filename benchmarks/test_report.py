"""A run of 20,000 cases must render in 5 s, and its page must stay responsive."""

import pytest

from bigtensor._cli import main
from bigtensor._report.results import save_results
from tests.report.chromium import chromium
from tests.report.samples import big_run

CASES = 20_000
MOST_SECONDS_TO_RENDER = 5.0
MOST_SECONDS_TO_OPEN = 3.0
MOST_SECONDS_TO_RESPOND = 0.2

# Each returns once the browser has drawn the result.
_DRAWN = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
_ACTIONS = {
    "sort": "document.querySelector('[data-sort=test]').click()",
    "search": """
        const field = document.querySelector('[name=text]');
        field.value = field.value === 'float16 kernel_1' ? 'kernel_2' : 'float16 kernel_1';
        field.dispatchEvent(new Event('input', {bubbles: true}))""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds two runs, so that the history is compared too."""
    path = tmp_path_factory.mktemp("report")
    for day in (1, 2):
        save_results(big_run(CASES, day), path)
        main(["report", str(path)])
    return path


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield browser.new_page()


def test_render(benchmark, folder):
    """From results.json to index.html and summary.md."""
    assert benchmark.pedantic(main, (["report", str(folder)],), rounds=3) == 0
    assert benchmark.stats["median"] <= MOST_SECONDS_TO_RENDER


def test_open(benchmark, folder, page):
    def open_page():
        page.goto((folder / "index.html").as_uri())
        page.evaluate(f"async () => {{ {_DRAWN} }}")

    benchmark.pedantic(open_page, rounds=3)
    assert page.inner_text("#shown").endswith(f"of {CASES:,}")
    assert benchmark.stats["median"] <= MOST_SECONDS_TO_OPEN


@pytest.mark.parametrize("action", _ACTIONS)
def test_respond(benchmark, folder, page, action):
    page.goto((folder / "index.html").as_uri() + "#cases")
    script = f"async () => {{ {_ACTIONS[action]}; {_DRAWN} }}"
    benchmark.pedantic(page.evaluate, (script,), rounds=9, warmup_rounds=1)
    assert page.locator("tr.case").count() == 50
    assert benchmark.stats["median"] <= MOST_SECONDS_TO_RESPOND
