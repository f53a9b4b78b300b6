import json
import textwrap
from pathlib import Path

import jsonschema
import pytest
import yaml

from standwatch.spec import loader, schema, secrets
from standwatch.spec.faults import SpecError

ROOT = Path(__file__).parents[2]
SPEC = """\
agent:
  name: shop
decide:
  rules:
    - name: hot
      condition: value > 80
      action: fix
act:
  actions:
    fix:
      type: command
      argv: [echo, NO, off, 1.10, 007, 15:00]
safety:
  freeze:
    - {from: 15:00, to: 24:00}
"""


def faults(text, **environment):
    with pytest.raises(SpecError) as caught:
        loader.loads(textwrap.dedent(text), environment=environment)
    return [str(fault).removeprefix("agentspec.yaml:") for fault in caught.value.faults]


def test_only_a_name_is_required():
    spec = loader.loads("agent: {name: a}\nobserve:\nact:\n  actions:\n")
    assert (spec.name, spec.safety.mode, spec.document.agent.concurrency) == ("a", "manual", 4)


def test_plain_words_are_read_as_meant():
    spec = loader.loads(SPEC)
    assert spec.actions["fix"].configure({})[0].argv == ["echo", "NO", "off", "1.10", "007", "15:00"]
    assert (spec.safety.freeze[0].start, spec.safety.freeze[0].end) == ("15:00", "24:00")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_make_no_difference(tmp_path, encoding):
    (tmp_path / "agentspec.yaml").write_bytes(SPEC.replace("\n", "\r\n").encode(encoding))
    assert loader.load(tmp_path / "agentspec.yaml").version == loader.loads(SPEC, tmp_path).version


def test_every_fault_is_told_at_once_with_its_place_and_a_suggestion():
    text = """\
        agent: {name: a, mode: off}
        schedule: {every: 3x}
        observe:
          sources:
            h: {type: hots}
        decide:
          rules:
            - name: hot
              cooldwon: 3m
              condition: valu > 3
              for: 2m
              action: fixx
        act:
          actions:
            fix: {type: http, url: "${NOPE}", tmeout: 3, approval: requried}
        """
    assert faults(text) == [
        '1:24: "mode" cannot be "off". Expected one of: production, simulation',
        '2:19: every: "3x" is not a duration. Write it like 30s, 5m, 1h30m or 7d',
        '5:15: source "h": unknown source type "hots". Did you mean "host"?',
        '9:7: rule "hot": unknown key "cooldwon". Did you mean "cooldown"?',
        '10:18: rule "hot": condition: cannot read the expression `valu > 3`: '
        'unknown name "valu". Did you mean "value"?',
        """11:7: rule "hot": "for" needs a polled source. For a signal, set "for" in the sender's own alert rule""",
        '12:15: rule "hot": unknown action "fixx". Did you mean "fix"?',
        '15:28: action "fix": NOPE is not set. Export it, or give a default: ${NOPE:-…}',
        '15:39: action "fix": unknown key "tmeout". Did you mean "timeout"?',
        '15:60: action "fix": "approval" cannot be "requried". Did you mean "required"?',
    ]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("agent:\n  name: a\n  name: b\n", '3:3: the key "name" is already on line 2'),
        ("agent:\n\tname: a\n", "2:1: YAML does not allow a tab here"),
        ("", "1:1: an agentspec is a mapping"),
        ("agent: {name: a}\nrules: []", '2:1: "rules" belongs under "decide"'),
        ("agent:\n  name:\u00a0a", "2:8: this is a no-break space"),
        ("agent: {}", '1:1: the key "name" is missing'),
        ("agent: !!python/object/apply:os.getcwd []", "1:8: agent: must be a mapping"),
        ("agent: {name: a}\nschedule: {cron: 61 * * * *}", "2:18: cron:"),
        (
            "agent: {name: a}\nschedule: {every: 1s, timezone: Mars/Olympus}",
            "2:33: timezone: unknown time zone",
        ),
        ("agent: {name: a}\ndecide: {llm: 3, rules: [3]}\nact: []", "2:15: llm: must be a mapping"),
        ("a: " + "[" * 5000, "1:35: nested more than 32 levels"),
        ("a: &a [*a]", "1:4: aliases expand"),
        ("a: &a {<<: *a}", "1:8: aliases expand"),
    ],
)
def test_a_malformed_file_gets_its_line(text, told):
    assert faults(text)[0].startswith(told)


def test_an_alias_bomb_is_refused():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "aliases expand to more than 200,000 values" in faults("\n".join(lines))[0]


@pytest.mark.parametrize(
    ("action", "told"),
    [
        ('{type: http, url: "${{ data.url }}"}', "the scheme and host cannot come from an expression"),
        (
            '{type: http, url: "http://a.example${{ name }}/x"}',
            "the scheme and host cannot come from an expression",
        ),
        ('{type: command, argv: ["${{ name }}"]}', "the program cannot come from an expression"),
        ('{type: command, argv: "${{ data.argv }}"}', "the program cannot come from an expression"),
        ('{type: http, url: "http://a.example/", undo: "${{ data }}"}', "cannot come from an expression"),
        ('{type: notify, body: x, urls: ["${{ name }}"]}', "cannot come from an expression"),
        ('{type: notify, body: "${{ name"}', "is not closed"),
    ],
)
def test_a_signal_cannot_choose_a_host_or_a_program(action, told):
    assert told in str(faults(f"agent: {{name: a}}\nact: {{actions: {{x: {action}}}}}"))


def test_secrets_are_stored_unexpanded_or_masked():
    text = """\
        agent: {name: "${NAME:-shop}"}
        act:
          actions:
            x:
              type: http
              url: https://me:pass-in-url@a.example/
              headers: {Authorization: "Bearer ${FROM_ENV}", X-Key: literal-secret}
        """
    spec = loader.loads(textwrap.dedent(text), environment={"FROM_ENV": "from-the-environment"})
    stored = spec.stored["act"]["actions"]["x"]

    assert stored["headers"] == {"Authorization": "Bearer ${FROM_ENV}", "X-Key": secrets.MASK}
    assert (spec.stored["agent"]["name"], spec.shown["agent"]["name"]) == ("${NAME:-shop}", "shop")
    for secret in ("pass-in-url", "literal-secret", "from-the-environment"):
        assert secret not in json.dumps([spec.stored, spec.shown, secrets.mask(f"echoed {secret}")])


def test_an_ordinary_value_in_a_header_is_not_masked_in_labels():
    action = '{type: http, url: "http://a.example/", headers: {X-Scope-OrgID: "${TENANT}"}}'
    spec = loader.loads(
        f"agent: {{name: a}}\nact: {{actions: {{x: {action}}}}}", environment={"TENANT": "team-shop"}
    )
    assert spec.shown["act"]["actions"]["x"]["headers"] == {"X-Scope-OrgID": secrets.MASK}
    assert secrets.mask({"namespace": "team-shop"}) == {"namespace": "team-shop"}


def test_the_schema_takes_the_shipped_specs_and_refuses_a_wrong_key():
    validator = jsonschema.Draft202012Validator(schema.generate())
    validator.check_schema(validator.schema)
    shipped = [
        ROOT / "agentspec.yaml",
        *ROOT.glob("examples/*/agentspec.yaml"),
        *ROOT.glob("standwatch/**/agentspec.yaml"),
    ]
    for path in shipped:
        assert [error.message for error in validator.iter_errors(yaml.safe_load(path.read_text()))] == [], (
            path
        )
    assert not validator.is_valid(
        {"agent": {"name": "a"}, "act": {"actions": {"x": {"type": "http", "ulr": "x"}}}}
    )
