import pytest

from benchmarks import soak


@pytest.mark.timeout(900)
def test_a_short_soak_loses_no_signal_and_repeats_no_change(prefect_server):
    report = soak.soak(0, 1, prefect_server)
    assert set(report.faults) == set(soak.FAULTS)
    assert report.passed, report
