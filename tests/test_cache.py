"""Compiled code is kept on disk, and nothing about that can harm a run."""

import os
import stat

import jax
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

import tldb
from tldb.tensor import cache

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TLDB_CACHE", str(tmp_path))
    return tmp_path / "compiled"


def fit():
    """Each call compiles its step anew, as another process would."""
    trained = tldb.Program("param A = 0\nLoss = (A - 1)^2").fit(steps=1, optimizer="sgd", lr=0.5)
    assert trained.query("A", engine="sql").item() == 1


def test_a_second_fit_compiles_nothing_and_jax_is_left_as_it_was(folder):
    before, events = dict(jax.config.values), []
    fit()
    jax.monitoring.register_event_listener(listener := lambda event, **_: events.append(event))
    fit()
    jax.monitoring.unregister_event_listener(listener)
    assert "/jax/compilation_cache/cache_hits" in events
    assert "/jax/compilation_cache/cache_misses" not in events
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert jax.config.values == before
    entries = set(folder.iterdir())
    jax.jit(lambda x: x + 12345)(1)
    assert set(folder.iterdir()) == entries


def test_the_default_folder_is_the_users_own(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    fit()
    assert not list(tmp_path.iterdir())  # the tests turn it off
    monkeypatch.delenv("TLDB_CACHE")
    fit()
    assert list(tmp_path.glob("**/tldb/compiled/*"))


def test_a_cache_that_the_caller_has_set_is_kept(folder, tmp_path):
    jax.config.update("jax_compilation_cache_dir", own := str(tmp_path / "own"))
    try:
        fit()
        assert jax.config.jax_compilation_cache_dir == own
        assert not folder.exists()
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
        reset_cache()


def test_a_folder_that_cannot_be_made_or_that_others_can_write_to_is_not_used(folder):
    folder.write_text("in the way")
    fit()
    folder.unlink()
    folder.mkdir()
    folder.chmod(0o777)
    fit()
    assert not list(folder.iterdir())


def test_entries_that_were_cut_short_are_dropped(folder):
    fit()
    for entry in folder.iterdir():
        entry.write_bytes(entry.read_bytes()[:10])
    fit()
    assert not list(folder.iterdir())


def test_the_oldest_entries_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2**20)
    folder.mkdir(0o700)
    (old := folder / "old-cache").write_bytes(bytes(2**20 - 1))
    os.utime(old, (0, 0))
    fit()
    assert list(folder.iterdir()) and not old.exists()
