import json
import runpy
import subprocess
import sys
from pathlib import Path

GENERATOR = Path(__file__).parents[2] / "docs" / "generate_adapters.py"

LOAD = """
import json, sys
from standwatch.spec import loader
loader.loads(sys.argv[1])
print(json.dumps(list(sys.modules)))
"""


def test_the_adapter_reference_is_what_the_config_models_give():
    generator = runpy.run_path(str(GENERATOR))
    page = generator["PAGE"].read_text(encoding="utf-8")
    assert page == generator["render"](), "run: python docs/generate_adapters.py"


def test_a_spec_imports_only_the_adapters_that_it_names():
    spec = {
        "agent": {"name": "small"},
        "observe": {"sources": {"machine": {"type": "host"}}},
        "decide": {
            "rules": [{"name": "hot", "source": "machine", "condition": "value > 90", "action": "tell"}]
        },
        "act": {"actions": {"tell": {"type": "notify", "body": "hot"}}},
    }
    modules = set(json.loads(subprocess.check_output([sys.executable, "-c", LOAD, json.dumps(spec)])))
    adapters = {
        name.removeprefix("standwatch.adapters.") for name in modules if "standwatch.adapters." in name
    }
    assert adapters == {"host", "notify"}
    assert modules.isdisjoint(
        {"apprise", "autogen_core", "lightkube", "pandas", "prefect", "redis", "sqlalchemy"}
    )


def test_an_http_action_does_not_load_what_inflates_replies():
    spec = {
        "agent": {"name": "small"},
        "decide": {"rules": [{"name": "hot", "condition": 'name.startsWith("a")', "action": "fix"}]},
        "act": {"actions": {"fix": {"type": "http", "url": "http://127.0.0.1"}}},
    }
    modules = set(json.loads(subprocess.check_output([sys.executable, "-c", LOAD, json.dumps(spec)])))
    assert "standwatch.adapters.http.client" in modules
    assert "httpx2" not in modules


def test_the_server_loads_no_library_for_what_is_not_used():
    code = "import sys, standwatch.api.server, standwatch.api.app, standwatch.api.routes.mcp; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "standwatch.engine.announcements" in loaded.split()
    assert not {"redis", "psycopg", "mcp", "mcp_types"} & set(loaded.split())
