"""The pages that start an agent of their own. Outside services are stand-ins on loopback."""

import contextlib
import json
import os
import sqlite3

import yaml

from tests.docs.pages import runs
from tests.markets.standins import Edgar, Exchange
from tests.providers.script import call
from tests.providers.vtuber import Vtuber
from tests.servers.process import wait_until


@runs(
    script=("docs/chat.md", "--template chatbot"),
    client=("docs/chat.md", "/ws/chat"),
    commands=("docs/memory.md", "standwatch memory search"),
)
def test_the_chatbot_answers_and_its_memories_can_be_managed(
    terminal, model_server, script, client, commands
):
    model_server.script("The shop is fine.")
    terminal.serve(script)
    assert terminal.python(client).strip() == "The shop is fine."

    def remembered():
        return [each["text"] for each in terminal.served.get("/agent/memory").json()["memories"]]

    notes = ["A node ran out of disk space.", "The sale starts on Friday."]
    ids = [terminal.served.post("/agent/memory", json={"text": text}).json()["id"] for text in notes]
    terminal.fill["41 42"] = " ".join(map(str, ids))
    assert notes[0] in terminal.run(commands)
    assert "Never restart the database during a sale." in remembered()
    assert not set(notes) & set(remembered())


@runs(program=("docs/memory.md", "open_memory"))
def test_memory_from_python_finds_a_paraphrase(terminal, program):
    terminal.env |= {"REDIS_URL": "redis://localhost:6379/0", "VTUBER_ENDPOINT": "http://localhost:5001"}
    assert "puppy" in terminal.python(program)


@runs(script=("docs/console.md", "STANDWATCH_TOKENS"))
def test_behind_a_proxy_it_asks_for_the_token(terminal, script):
    terminal.serve(script.replace("standwatch serve", 'echo "$STANDWATCH_TOKENS" > tokens\nstandwatch serve'))
    token = (terminal.folder / "tokens").read_text().strip().rpartition(":")[2]
    proxied = {"Host": "standwatch.example.com", "Origin": "https://standwatch.example.com"}
    assert terminal.served.get("/agent/logs", headers=proxied).status_code == 401
    assert terminal.served.get(
        "/agent/logs", headers=proxied | {"Authorization": f"Bearer {token}"}
    ).is_success


@runs(script=("docs/markets.md", "standwatch serve"), query=("docs/markets.md", "FROM agent_logs"))
def test_the_markets_report_can_be_asked_for_and_read_in_sql(terminal, model_server, script, query):
    model_server.script("Market: steady.")
    run_id = json.loads(terminal.run(terminal.serve(script)))["run_id"]
    assert terminal.served.wait(run_id)["status"] == "completed"
    (path,) = terminal.served.home.glob("*.db")
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert "Market: steady." in [report for _, report, _ in database.execute(query)]


@runs(script=("examples/markets/README.md", "standwatch run"))
def test_one_cycle_of_the_markets_example_prints_its_report(terminal, model_server, script):
    model_server.script("Market: steady.")
    assert "Market: steady." in terminal.run(script)


@runs(script=("docs/background-agents.md", "standwatch serve"))
def test_the_watchers_connect_to_their_exchange_and_to_edgar(terminal, script):
    path = terminal.folder / "examples/markets/watchers.yaml"
    spec = yaml.safe_load(path.read_text())
    with Exchange() as exchange, Edgar() as edgar:
        edgar.file("8-K", "2024-01-02")
        addresses = {key: edgar.config[key] for key in ("url", "tickers_url")}
        spec["agents"]["prices"] |= exchange.config
        spec["agents"]["filings"] |= addresses | {"companies": ["AAPL"], "since": "2024-01-01"}
        path.write_text(yaml.safe_dump(spec))
        terminal.serve(script)
        wait_until(lambda: exchange.sockets, "the stream of trades")
        wait_until(lambda: "8-K" in str(terminal.served.runs(status="completed")), "the filing", every=0.3)


@runs(script=("examples/companion/README.md", "standwatch serve"))
def test_the_companion_prompts_the_vtuber(
    terminal, model_server, postgres_url, redis_server, redis_url, script
):
    model_server.script(call("say", text="Greet the chat."), "Mira has come.")
    with redis_server.client() as board:
        board.lpush("scs:log", '{"type": "event", "actor": "mira", "text": "hello!"}')
    with Vtuber() as vtuber:
        terminal.fill |= {
            "postgresql://localhost/vtuber": f"'{postgres_url}'",
            "redis://localhost:6379/0": redis_url,
            "http://localhost:5001": vtuber.url,
        }
        terminal.env["LOOP_INTERVAL"] = 2
        terminal.serve(script)
        assert wait_until(lambda: vtuber.heard, "a prompt", 180)[0]["text"] == "Greet the chat."


@runs(
    script=("docs/plugins.md", "pip install ."),
    module=("docs/plugins.md", "class SpoolConfig"),
    project=("docs/plugins.md", "standwatch-spool"),
    spec=("docs/plugins.md", "type: spool"),
)
def test_the_plugin_moves_the_old_file(terminal, tmp_path, script, module, project, spec):
    terminal.folder = tmp_path / "spool"
    terminal.folder.mkdir()
    for name, text in {"spool.py": module, "pyproject.toml": project, "agentspec.yaml": spec}.items():
        (terminal.folder / name).write_text(text)
    terminal.env |= {"INSTALL_OPTIONS": f"--target {tmp_path / 'site'}", "PYTHONPATH": tmp_path / "site"}
    terminal.run(script)
    assert os.listdir(terminal.folder / "stuck") == ["old.csv"]
