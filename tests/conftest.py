import os

import pytest

from tests import servers


@pytest.fixture(scope="session")
def postgres():
    """A running server. Each worker of `pytest -n` has its own."""
    pytest.importorskip("adbc_driver_postgresql", reason="the `postgres` extra is not installed")
    if not servers.postgres_programs():
        pytest.skip("PostgreSQL is not installed")
    with servers.running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database."""
    return postgres.new_database()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("TLDB_SKIP_NOTHING"):
        report.outcome, report.longrepr = "failed", f"TLDB_SKIP_NOTHING is set, but: {report.longrepr[-1]}"
    return report
