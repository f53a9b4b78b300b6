"""With STANDWATCH_NO_SKIPS=1 a skip is a failure, so that CI cannot pass for want of a server.

The report itself is changed, where it is made, so xdist's controller sees the same.
"""

import os

import pytest


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("STANDWATCH_NO_SKIPS") == "1":
        reason = vars(report).pop("wasxfail", None)
        if reason is None:
            reason = report.longrepr[2]
        report.outcome = "failed"
        report.longrepr = f"STANDWATCH_NO_SKIPS=1 forbids this skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
