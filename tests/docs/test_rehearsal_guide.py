"""docs/rehearsal.md, step by step."""

import pytest

from tests.docs.pages import find, runs

PAGE = "docs/rehearsal.md"


@pytest.fixture
def reader(terminal):
    (terminal.folder / "agentspec.yaml").write_text(find(PAGE, "# agentspec.yaml").text)
    return terminal


@runs(script=(PAGE, "standwatch test"), tests=(PAGE, "# agentspec.test.yaml"))
def test_the_spec_test_passes_and_writes_its_results(reader, script, tests):
    (reader.folder / "agentspec.test.yaml").write_text(tests)
    assert "1 passed" in reader.run(script)
    assert "waits two minutes" in (reader.folder / "results.xml").read_text()


@runs(explain=(PAGE, "standwatch explain RUN"), backtest=(PAGE, "standwatch backtest"))
def test_a_run_is_explained_and_history_is_replayed(reader, prometheus, explain, backtest):
    prometheus.set_metrics('deployment:cpu_usage:percent{deployment="web"} 55\n')
    prometheus.wait_for("deployment:cpu_usage:percent == 55")
    reader.env["PROMETHEUS_URL"] = prometheus.url
    questions = reader.serve(explain)
    reader.fill[" RUN"] = " " + reader.served.wait(reader.served.run())["id"]
    answers = reader.run(questions)
    assert "value > 80" in answers and "55" in answers and "95" in answers

    assert "shop-ops" in reader.run(backtest)
    assert "shop-ops" in (reader.folder / "report.html").read_text()
