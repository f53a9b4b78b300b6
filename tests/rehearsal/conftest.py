import warnings

import pytest

from standwatch import cli
from tests.harness.rig import Rig


@pytest.fixture
async def sqlite_rig(tmp_path):
    made = Rig(f"sqlite:///{tmp_path / 'standwatch.db'}", tmp_path)
    yield made
    await made.close()


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """The CLI in this process, which saves a second or two for each call. Gives the status and all output."""
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setenv("STANDWATCH_HOME", str(tmp_path))

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["standwatch", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Cyclopts application invoked without tokens")
            cli.main()
        printed = capsys.readouterr()
        return ending.value.code, printed.out if ending.value.code == 0 else printed.out + printed.err

    return call
