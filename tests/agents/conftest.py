import textwrap
from dataclasses import dataclass

import pytest

from standwatch.llm.budget import Budget
from standwatch.llm.client import ModelClient
from standwatch.llm.investigation import investigate
from standwatch.llm.tools.toolset import open_tools
from standwatch.llm.tools.workbench import GuardedWorkbench
from standwatch.plugin import Clients, Context, MemoryState
from standwatch.spec.llm import Llm
from tests.providers.server import APIS


@pytest.fixture
async def clients():
    clients = Clients()
    yield clients
    await clients.close()


@pytest.fixture(params=APIS)
def connect(request, model_server, clients):
    def connect(**keys):
        llm = Llm.model_validate(model_server.llm(request.param, **keys))
        return ModelClient(llm, Budget(llm.budget, MemoryState()), clients)

    connect.provider = request.param
    return connect


@pytest.fixture
def write_tool(tmp_path):
    """Writes a module into `tools/`. Unless its source has METADATA, it is read-only."""
    (tmp_path / "tools").mkdir()

    def write(name, source, metadata="METADATA = {'read_only': True}\n"):
        source = textwrap.dedent(source)
        (tmp_path / "tools" / f"{name}.py").write_text(
            source + "\n" + ("" if "METADATA" in source else metadata)
        )

    return write


@dataclass
class Outcome:
    text: str
    error: str | None
    calls: list
    proposals: list
    tool_errors: list
    budget: Budget


@pytest.fixture
def investigation(model_server, clients, tmp_path, write_tool):
    """Runs the model with its tools, without the engine."""
    context = Context(agent="shop", folder=tmp_path, clients=clients)

    async def run(provider="openai-compatible", offers=(), **keys):
        llm = Llm.model_validate(model_server.llm(provider, tools_dir=tmp_path / "tools", **keys))
        client, proposals = ModelClient(llm, Budget(llm.budget, context.state), clients), []

        async def propose(action, params):
            proposals.append((action, params))
            return "Proposed."

        async def ignore(event):
            pass

        async with open_tools(llm, context, {"run_id": "run-1"}) as toolset:
            workbench = GuardedWorkbench(llm, toolset, offers, propose, ignore)
            findings = await investigate(llm, client, workbench, "Look.", ignore)
        return Outcome(
            findings.text, findings.error, workbench.calls, proposals, toolset.errors, client.budget
        )

    return run
