"""The page on proposals from outside."""

import json

from tests.docs.pages import runs


@runs(spec=("docs/mcp.md", "may_propose"), script=("docs/mcp.md", "standwatch serve"))
def test_an_outside_agent_proposes_a_restart_and_a_person_approves(terminal, target, spec, script):
    assert len((spec + script).splitlines()) <= 10
    (terminal.folder / "agentspec.yaml").write_text(spec.replace("http://localhost:9000", target.url))
    terminal.env |= {"ON_CALL_TOKEN": "on-call-token-1", "HOLMES_TOKEN": "holmes-token-1"}
    *propose, approve = terminal.serve(script).splitlines()
    made = json.loads(terminal.run("\n".join(propose)))["result"]["structuredContent"]
    terminal.served.http.headers["Authorization"] = "Bearer on-call-token-1"
    terminal.served.wait(made["id"], "awaiting_approval")
    assert not target.calls
    terminal.fill["RUN"] = made["id"]
    assert "proposed over MCP by holmes: It leaks." in terminal.run(approve)
    assert terminal.served.wait(made["id"])["status"] == "completed"
    assert [call.path for call in target.calls] == ["/restart"]
