import pytest

from benchmarks import soak
from tests.servers.prefect import run_prefect_server


@pytest.mark.timeout(900)
def test_a_short_soak_loses_no_signal_and_repeats_no_change():
    with run_prefect_server() as prefect:
        report = soak.soak(0, 1, prefect)
    assert set(report.faults) == set(soak.FAULTS)
    assert report.passed, report
