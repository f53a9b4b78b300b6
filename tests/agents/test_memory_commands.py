import json


def test_memories_are_added_searched_and_forgotten_by_those_who_may(serve, model_server):
    model_server.script("The [bold]queue[/bold] is empty.")
    tokens = "ana:approver:approver-secret-0123,vic:viewer:viewer-secret-0123"
    spec = {"agent": {"name": "shop"}, "decide": {"llm": model_server.llm()}}
    served = serve(spec, env={"STANDWATCH_TOKENS": tokens}, token="approver-secret-0123")
    run = served.wait(served.run())
    assert served.cli("memory", "add", "Never restart the database.").stdout == "Stored as 2.\n"

    listed = served.cli("memory", "search", "empty", "queues")
    assert "The [bold]queue[/bold] is empty." in listed.stdout and "Never" not in listed.stdout
    assert "Searched by text" in listed.stderr
    newest = json.loads(served.cli("memory", "search", "--json").stdout)["memories"]
    assert [(each["kind"], each["run_id"]) for each in newest] == [("note", None), ("report", run["id"])]

    viewer = {"Authorization": "Bearer viewer-secret-0123"}
    assert served.get("/agent/memory", headers=viewer).status_code == 200
    assert served.delete("/agent/memory/2", headers=viewer).status_code == 403
    assert served.delete("/agent/memory").status_code == 400
    assert served.delete(f"/agent/memory/{10**30}").status_code == 404
    assert served.post("/agent/memory", json={"text": " "}).status_code == 422
    assert served.cli("memory", "forget").returncode == 1
    assert served.cli("memory", "forget", "--older-than", "1d").stdout == "Forgot 0.\n"
    assert served.cli("memory", "forget", "--run", run["id"][:8]).stdout == "Forgot 1.\n"
    assert served.cli("memory", "forget", "2").stdout == "Forgot 1.\n"
    assert served.get("/agent/memory").json()["memories"] == []
    audit = [(each["actor"], each["event"]) for each in served.get("/agent/audit").json()["entries"]]
    assert audit.count(("ana", "memory_forgotten")) == 2
