"""`qnnc tune`, its log, and `qnnc bench --profile`. Nothing here depends on what the times are."""

import json

import numpy as np
import pytest
from support import assert_same_bits, random_array, random_inputs

import qnnc
from qnnc import tuner
from qnnc.tools import cli


@pytest.fixture
def model(tmp_path):
    b = qnnc.Builder()
    weights = random_array(np.random.default_rng(0), (32, 32, 3, 3), "int8") // 2
    sums = b.conv2d(b.input("x", (1, 32, 12, 12), "uint8"), weights, padding=1)
    (path := tmp_path / "model.mlir").write_text(str(b.build(sums)))
    return str(path)


@pytest.fixture
def log(model, tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "_CHOICES", 3)
    path = tmp_path / "log.jsonl"
    assert cli.main(["tune", model, "-o", str(path)]) == 0
    return path


def records(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_a_record_outranks_the_default_and_changes_no_result(model, log):
    plain = qnnc.compile(model)
    inputs, measured = random_inputs(plain), records(log)
    assert len({each["choice"] for each in measured}) == 3
    assert {each["target"] for each in measured} == {plain.target}
    objects = set()
    for winner in measured:
        lines = (json.dumps(each | {"microseconds": 1 + (each is not winner)}) for each in measured)
        log.write_text("\n".join(lines))
        tuned = qnnc.compile(model, tuning=log)
        assert_same_bits(tuned.run(inputs), plain.run(inputs))
        objects.add(tuned.artifact.objects)
    assert len(objects) == 3


def test_tuning_resumes_past_a_damaged_line(model, log, caplog):
    first, second, third = log.read_text().splitlines()
    log.write_text(f"{first}\r\n{second[:40]}")
    assert cli.main(["tune", model, "-o", str(log)]) == 0
    assert f"{log}:2 is not a tuning record" in caplog.text
    kept, damaged, *added = log.read_text().splitlines()
    assert (kept, damaged) == (first, second[:40])
    assert [json.loads(each)["choice"] for each in added] == [
        json.loads(each)["choice"] for each in (second, third)
    ]


def test_an_interruption_keeps_the_finished_rounds(model, tmp_path, monkeypatch):
    measure, log = tuner._measure, tmp_path / "log.jsonl"

    def interrupted(*arguments):
        if log.read_text():
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(tuner, "_measure", interrupted)
    assert cli.main(["tune", model, "-o", str(log)]) == 130
    assert len(records(log)) == 1


def test_a_record_cannot_force_what_is_not_valid(model, tmp_path, log):
    invalid = records(log)[0] | {"choice": "implementation=dot-product tile=99x3"}
    log.write_text(json.dumps(invalid))
    tuned, plain = qnnc.compile(model, tuning=log), qnnc.compile(model)
    assert tuned.artifact.objects == plain.artifact.objects


def test_logs_that_cannot_be_used(model, tmp_path, capsys):
    with pytest.raises(qnnc.QnncError, match=r"cannot read .*missing"):
        qnnc.compile(model, tuning=tmp_path / "missing")
    (newer := tmp_path / "newer").write_text('{"version": 2}')
    with pytest.raises(qnnc.QnncError, match="format version 2; upgrade"):
        qnnc.compile(model, tuning=newer)
    (notes := tmp_path / "notes").write_text("mine")
    assert cli.main(["tune", model, "-o", str(notes)]) == 1
    assert "is not a tuning log" in capsys.readouterr().err
    assert notes.read_text() == "mine"


def test_the_profile_gives_each_layer_a_rate(model, capsys):
    assert cli.main(["bench", model, "--profile", "--runs", "2", "--threads", "1"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split()[-5:] == ["ms", "share", "GMAC/s", "of", "peak"]
    (row,) = (line.split() for line in lines if "qnn.conv2d" in line)
    milliseconds, rate = float(row[-4]), float(row[-2])
    assert rate == pytest.approx(12 * 12 * 32 * 32 * 9 / 1e6 / milliseconds, rel=0.25)
    assert "the measured peak is" in lines[-1]


def test_a_model_with_symbolic_sizes(tmp_path, monkeypatch, caplog, capsys):
    monkeypatch.setattr(tuner, "_CHOICES", 2)
    b, log = qnnc.Builder(), str(tmp_path / "log.jsonl")
    sums = b.dense(b.input("x", ("batch", "length", 64), "uint8"), np.ones((64, 64), np.int8))
    (path := tmp_path / "model.mlir").write_text(str(b.build(sums)))
    assert cli.main(["tune", str(path), "-o", log]) == 0
    assert cli.main(["bench", str(path), "--profile", "--runs", "1", "--tuning", log]) == 0
    assert capsys.readouterr().out.count("%") == 2 and not caplog.text
    qnnc.compile(path, shapes={"x": (1, 2, 64)}, tuning=log)
    assert "has no record for this model" in caplog.text


def test_a_damaged_line_is_reported_on_a_cache_hit_too(model, log, caplog):
    log.write_text("{")
    for _ in range(2):
        qnnc.compile(model, tuning=log)
    assert caplog.text.count(f"{log}:1 is not a tuning record") == 2
