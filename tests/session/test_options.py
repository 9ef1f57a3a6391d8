"""Each option and its ini twin."""

import pytest

from bigtensor._session.settings import read_settings

GOOD = [
    ("backend", "CPU", "cpu"),
    ("profile", "nightly", "nightly"),
    ("shape", "rows=3, cols=2**31+1", {"rows": 3, "cols": 2**31 + 1}),
    ("seed", "12", 12),
    ("budget", "5m", 300),
    ("shard", "2/3", (2, 3)),
    ("arch", "sm_80", "sm_80"),
    ("timeout", "1.5h", 5400),
    ("isolate", "never", "never"),
    ("cache", "warm", "warm"),
]
BAD = [
    ("backend", "gup", "Did you mean 'gpu'"),
    ("profile", "weekly", "known: default, nightly"),
    ("shape", "n=9**9**9", "cannot read size"),
    ("shape", "n=2**60", "beyond any device"),
    ("seed", "-1", "not a whole number from 0"),
    ("seed", "2**64", "not a whole number from 0"),
    ("budget", "0", "as a time"),
    ("budget", "99999h", "more than a year"),
    ("shard", "0/3", "1/3, 2/3 and 3/3"),
    ("shard", "4/3", "as a shard"),
    ("report", "", "name a folder"),
    ("arch", "sm_1", "sm_1"),
    ("timeout", "soon", "as a time"),
    ("isolate", "yes", "known: auto"),
    ("cache", "hot", "known: cold"),
]


def settings_from(pytester, *arguments):
    return read_settings(pytester.parseconfig(*arguments))


@pytest.mark.parametrize(("name", "text", "value"), GOOD)
def test_a_value_is_read_from_either_place(pytester, name, text, value):
    assert getattr(settings_from(pytester, f"--bt-{name}={text}"), name) == value
    assert getattr(settings_from(pytester, "-o", f"bt_{name}={text}"), name) == value


@pytest.mark.parametrize(("name", "text", "message"), BAD)
def test_a_bad_value_is_refused_with_its_place(pytester, name, text, message):
    with pytest.raises(pytest.UsageError, match=f"--bt-{name}: .*{message}"):
        settings_from(pytester, f"--bt-{name}={text}")
    with pytest.raises(pytest.UsageError, match=f"bt_{name} in the configuration: .*{message}"):
        settings_from(pytester, "-o", f"bt_{name}={text}")


@pytest.mark.parametrize("name", ["strict", "resume", "benchmark"])
def test_flags(pytester, name):
    assert getattr(settings_from(pytester, "--bt-shape=n=1", f"--bt-{name}"), name)
    assert getattr(settings_from(pytester, "--bt-shape=n=1", "-o", f"bt_{name}=true"), name)
    with pytest.raises(pytest.UsageError, match=f"bt_{name} in the configuration"):
        settings_from(pytester, "-o", f"bt_{name}=perhaps")


def test_the_command_line_beats_the_ini_file(pytester):
    assert settings_from(pytester, "-o", "bt_seed=1", "--bt-seed=2").seed == 2
