from pathlib import Path

import pytest

from standwatch.runtime.settings import Settings
from standwatch.spec.faults import StartupError

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text(encoding="utf-8")


def test_the_operations_page_lists_every_setting():
    names = [
        each.validation_alias or f"STANDWATCH_{name.upper()}" for name, each in Settings.model_fields.items()
    ]
    assert [name for name in names if f"\n| `{name}` |" not in PAGE] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("RETENTION", "a month"), ("RETENTION", "0"), ("METRICS_PORT", "70000"), ("LEASE", "-1")],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"STANDWATCH_{name}", value)
    with pytest.raises(StartupError, match=f"^STANDWATCH_{name}: "):
        Settings.read()
