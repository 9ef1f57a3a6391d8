import json

import pytest

import bigtensor as bt
from bigtensor_kernels import reduce
from bigtensor_kernels._common.tuning import Tuning, read_tunings, store_tuning, tuning_for
from bigtensor_kernels.tune import _command
from bigtensor_kernels.tune._sweep import winner

CARD = "emulated sm_90"
UNTUNED = Tuning(256, 4)
ONE_JOB = ["--kernel=reduce", "--dtype=float32"]


def document(entry, format=1):
    return json.dumps({"format": format, "cards": {CARD: {"reduce": {"float32": entry}}}})


BAD_FILES = {
    "empty": ("", "is damaged"),
    "cut short": (document(UNTUNED._asdict())[:-9], "is damaged"),
    "a list": ("[]", "is damaged"),
    "no format": ('{"cards": {}}', "it has no 'format'"),
    "missing field": (document({"block_threads": 64}), "packs_per_thread"),
    "impossible block": (document(Tuning(100, 4)._asdict()), "block_threads is 100"),
    "newer": (document("anything", format=2), "has format 2, and this version reads 1"),
}
each_bad_file = pytest.mark.parametrize(("text", "message"), BAD_FILES.values(), ids=BAD_FILES)


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("BIGTENSOR_TUNING_FILE", str(tmp_path / "tuning.json"))
    return tmp_path / "tuning.json"


def first_launch(recorder, dtype="float32"):
    recorder.launches.clear()
    reduce.sum(bt.empty(2**30, dtype))
    return recorder.launches[0]


class BiggerIsFasterButOneIsWrong:
    untuned = UNTUNED

    def __init__(self, dtype):
        self._dtype = dtype

    def is_right(self):
        return tuning_for("reduce", self._dtype) != Tuning(1024, 8)

    def seconds(self):
        block, packs = tuning_for("reduce", self._dtype)
        return 1 / (block * packs + block)


def test_the_launcher_uses_the_winner_for_its_card_and_dtype(recorder):
    store_tuning("another card", "reduce", "float32", Tuning(64, 1))
    assert first_launch(recorder).block[0] == UNTUNED.block_threads
    store_tuning(CARD, "reduce", "float32", Tuning(512, 2))
    launch = first_launch(recorder)
    assert (launch.block[0], launch.kernel) == (512, "reduce_vectorised<float, float, Sum, 512, 2>")
    assert first_launch(recorder, "float16").block[0] == UNTUNED.block_threads
    assert read_tunings()["another card"] == {"reduce": {"float32": Tuning(64, 1)}}


def test_a_wrong_candidate_cannot_win(recorder, monkeypatch, capsys):
    monkeypatch.setitem(_command.WORKLOADS, "reduce", BiggerIsFasterButOneIsWrong)
    assert _command.main(ONE_JOB) == 1
    assert read_tunings() == {CARD: {"reduce": {"float32": Tuning(1024, 4)}}}
    assert "block 1024, packs per thread 8  wrong result" in capsys.readouterr().out


def test_a_gain_within_noise_changes_nothing():
    other = Tuning(512, 2)
    assert winner({UNTUNED: 1.0, other: 0.995}, UNTUNED) == UNTUNED
    assert winner({UNTUNED: 1.0, other: 0.95}, UNTUNED) == other
    assert winner({UNTUNED: None, other: None}, UNTUNED) is None


@each_bad_file
def test_the_tuner_leaves_a_bad_file_alone(path, capsys, text, message):
    path.write_text(text)
    assert _command.main(ONE_JOB) == 1
    said = capsys.readouterr().err
    assert str(path) in said
    assert message in said
    assert path.read_text() == text


@each_bad_file
def test_the_launcher_warns_of_a_bad_file_and_runs_untuned(path, recorder, text, message):
    path.write_text(text)
    with pytest.warns(RuntimeWarning, match=message):
        assert first_launch(recorder).block[0] == UNTUNED.block_threads


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kernel", "dtype"), [("reduce", "bfloat16"), ("backward_from_probs", "float32")]
)
def test_every_candidate_is_right_on_a_gpu(kernel, dtype):
    assert _command.main([f"--kernel={kernel}", f"--dtype={dtype}"]) == 0
    assert list(read_tunings()[bt.device().name][kernel]) == [dtype]
