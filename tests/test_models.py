import datetime
import decimal
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tldb

EMBEDDING = """
param E[ratings.user, 64]   # large, so it goes to a file
param Bias[ratings.item]
Guess[u, i] = Bias[i] + mean(d: E[u, d]) :- ratings(u, i, _)
Loss avg= (Guess[u, i] - r)^2 :- ratings(u, i, r)
"""
RATINGS = pa.table({"user": [5, 3, 9, 3, 7], "item": ['a "b"', "c\\d", "é\n", "é\n", "#"], "r": [1.0, 2, 3, 4, 5]})


@pytest.fixture(scope="module")
def trained():
    return tldb.Program(EMBEDDING).fit({"ratings": RATINGS}, steps=20, lr=0.1)


def test_a_saved_model_gives_the_same_predictions_on_reordered_rows(trained, tmp_path):
    (tmp_path / "a").mkdir()
    trained.save(tmp_path / "a" / "model.tl")
    shutil.move(tmp_path / "a", tmp_path / "b")
    loaded = tldb.load(tmp_path / "b" / "model.tl")
    reordered = {"ratings": RATINGS.take([4, 2, 0, 3, 1])}
    assert loaded.query("Guess", reordered).rows() == trained.query("Guess", {"ratings": RATINGS}).rows()
    assert "# large, so it goes to a file" in loaded.text


def test_small_parameters_are_text_that_can_be_edited(tmp_path):
    model = tldb.Program("param W[t.k] = 0.5\nparam B[2]\nLoss = W[k]^2 + B[i]^2").fit({"t": {"k": ["a"]}}, steps=0)
    model.save(path := tmp_path / "model.tl")
    assert [file.name for file in tmp_path.iterdir()] == ["model.tl"]
    path.write_text(path.read_text().replace('{"a": 0.5}', '{"a": 7, "b": 1}'))
    assert tldb.load(path).query("W").rows() == [("a", 7), ("b", 1)]


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([True, False]),
        pa.array([-3, 2**62]),
        pa.array([1, 200], pa.uint8()),
        pa.array([0.1, 2.5], pa.float32()),
        pa.array([decimal.Decimal("1.10"), decimal.Decimal("2.25")]),
        pa.array([datetime.date(2020, 1, 31), datetime.date(1999, 1, 1)]),
        pa.array([1, 2], pa.timestamp("ns")),
        pa.array([1, 2], pa.timestamp("s", "Asia/Tokyo")),
        pa.array(["x", "y"]).dictionary_encode(),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_of_every_type_survive(keys, tmp_path):
    db = {"t": pa.table({"k": keys, "y": [1, 2]})}
    program = tldb.Program("param W[t.k]\nLoss = (W[k] - y)^2 :- t(k, y)")
    program.fit(db, optimizer="sgd", lr=0.5, steps=1).save(tmp_path / "model.tl")
    loaded = tldb.load(tmp_path / "model.tl")
    assert loaded.query("Loss", db).item() < 1e-10
    assert loaded.fit(db, steps=1).history.loss[0] < 1e-10


def test_saving_again_replaces_only_the_models_own_tensors(trained, tmp_path):
    trained.save(tmp_path / "other.tl")
    trained.save(tmp_path / "model.tl")
    further = tldb.load(tmp_path / "model.tl").fit({"ratings": RATINGS}, steps=1)
    further.save(tmp_path / "model.tl")
    assert len(list(tmp_path.iterdir())) == 4
    for name, model in [("other.tl", trained), ("model.tl", further)]:
        np.testing.assert_array_equal(tldb.load(tmp_path / name).query("E").numpy(), model.query("E").numpy())


def test_a_backup_keeps_its_tensors_when_the_original_is_saved_again(trained, tmp_path):
    trained.save(tmp_path / "model.tl")
    shutil.copy(tmp_path / "model.tl", tmp_path / "model.tl.bak")
    trained.fit({"ratings": RATINGS}, steps=1).save(tmp_path / "model.tl")
    np.testing.assert_array_equal(tldb.load(tmp_path / "model.tl.bak").query("E").numpy(), trained.query("E").numpy())


def test_missing_or_damaged_tensors_are_reported(trained, tmp_path):
    trained.save(tmp_path / "model.tl")
    (tensors,) = tmp_path.glob("*.tensors")
    tensors.write_bytes(tensors.read_bytes()[:-9])
    with pytest.raises(tldb.Error, match="is damaged"):
        tldb.load(tmp_path / "model.tl")
    tensors.unlink()
    with pytest.raises(tldb.Error, match="keep it beside the model"):
        tldb.load(tmp_path / "model.tl")


def test_a_model_reads_no_file_outside_its_folder(tmp_path):
    (tmp_path / "model.tl").write_text('param W[2] = stored("../other.0123456789ab.tensors")')
    with pytest.raises(tldb.Error, match="not the name of a model's tensor file"):
        tldb.load(tmp_path / "model.tl")


def test_a_newer_format_is_refused():
    with pytest.raises(tldb.Error, match="needs a newer tldb"):
        tldb.Program("# tldb model, format 99\nA = 1")


def test_a_model_of_format_1_opens():
    model = tldb.load(Path(__file__).parent / "models" / "format1.tl")
    assert model.query("Bias").rows() == [("a", 0.25), ("b", -1.5)]
    assert model.query("E").axes() == [["a", "b"], list(range(128))]
    assert (model.query("E").numpy() == 0.5).all()
