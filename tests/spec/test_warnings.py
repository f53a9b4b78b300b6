"""What `validate` says of a spec that loads, and of YAML that does not."""

import hashlib
import json
import random

import pytest

from standwatch.cli import specs
from standwatch.spec import loader, warnings
from standwatch.spec.faults import SpecError


def spec(condition="true", action="type: command, argv: [echo]", more=""):
    return (
        "agent: {name: shop}\n"
        f"decide:\n  rules:\n    - name: hot\n      condition: {json.dumps(condition)}\n      action: fix\n"
        f"act:\n  actions:\n    fix: {{{action}}}\n{more}"
    )


def http(keys):
    return spec(action=f"type: http, url: 'http://localhost/x', {keys}")


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (spec('labels.replicas >= "3"'), "letter by letter"),
        (spec('labels.env in ["dev|test"]'), "not as a pattern"),
        (spec(r'name.matches("\bOOM")'), "backspace"),
        (spec("now.getMonth() == 12"), "from 0 for January"),
        (spec("now.getHours() >= 22 && now.getHours() < 6"), "write ||"),
        (spec('labels.env == "${STAGE-live}"'), "stays as it stands"),
        (http("headers: {Authorization: Token $API_TOKEN}"), "write ${API_TOKEN}"),
        (http("json: {description: '{{ labels.pod }}'}"), "write ${{ labels.pod }}"),
        (spec('value == "0"'), "Leave the quotes out"),
        (spec('labels.pod == "api-*"'), "not as a pattern"),
        (spec('labels.env != "dev|test"'), "not as a pattern"),
        (spec('labels.pod.matches("api-*")'), 'Write "^api-"'),
        (spec('name == "A" && value > 1 && name == "B"'), 'in ["A", "B"]'),
        (http("json: {pod: '{{ $labels.instance }}'}"), "write ${{ labels.instance }}"),
        (http("json: {pod: '${labels.pod}'}"), "write ${{ labels.pod }}"),
        (http("json: {pod: '<% ctx().pod %>'}"), "as it stands"),
        (http("json: {to: +15550100}"), "without its +"),
        (http("json: {n: \"${{ labels.n > '2' }}\"}"), "letter by letter"),
        (http("bearer_token: $API_TOKEN"), "write ${API_TOKEN}"),
        (http("json: {a: '${REGION-eu}'}"), "${VAR:-default}"),
        (http("verify: {within: 1m, for: 2m}"), "never be verified"),
        (
            spec(action="type: command, argv: [docker, inspect, -f, '{{ .Id }}', api]"),
            "{{ .Id }} is sent as it",
        ),
        (spec(action="type: command, argv: [ps, '|', grep, api]"), "no shell reads"),
        (spec(action="type: command, argv: [systemctl restart api]"), "one program's name"),
        (spec(more="safety: {freeze: {days: []}}"), "every day is frozen"),
        (spec(more="safety: {freeze: [{from: '9:00', to: '9:00'}]}"), "24 hours"),
        (spec(more="schedule: {cron: '30 9 * * *', timezone: MST}"), "America/Denver"),
        (spec(more="schedule: {cron: '30 9 * * *', timezone: Etc/GMT+2}"), "UTC-2"),
        (spec(more="schedule: {cron: '* */6 * * *'}"), "every minute"),
    ],
)
def test_what_is_probably_wrong_loads_with_one_warning(text, told):
    (warning,) = warnings.of(loader.loads(text))
    assert told in warning.message and warning.line > 4


@pytest.mark.parametrize(
    "text",
    [
        spec('labels.day > "2027-01-01" && labels.mount == "/" && labels.pod.matches("^api-.*")'),
        spec(action="type: command, argv: [sh, -c, 'cd ${DIR:?} && echo ${X%.log} | wc']"),
        spec(action="type: command, argv: [sh, -c, '$HOME/bin/fix; echo $${name}']"),
        spec(action="type: command, argv: [ssh, web, stop, '&&', start]"),
        spec(action="type: command, argv: [docker, ps, --format, '{{.ID}}']").rstrip() + "  # as intended",
        http("json: {timezone: GMT}"),
        spec(action="type: command, argv: [find, /tmp, -exec, rm, '{}', ';']"),
        http('json: {text: \'${{ {"a": {"b": name}} }}\', key: api-*}'),
    ],
)
def test_what_is_sound_gets_none(text):
    loaded = loader.loads(text)
    assert warnings.of(loaded) + warnings.failures(loaded) == []


@pytest.mark.parametrize(
    ("condition", "told"),
    [
        ('name.matches("(?<=a)b")', "look-around"),
        ('name.matches("*.log")', "the pattern is not valid"),
        ('now - timestamp(data.at) < duration("1 hour")', '"1h30m"'),
        ('now < timestamp("2027-01-01")', "T09:30:00Z"),
        ('now.getHours("Madrid") < 8', "Madrid"),
    ],
)
def test_what_can_never_work_still_loads_and_fails_validate(condition, told, tmp_path):
    (path := tmp_path / "agentspec.yaml").write_text(spec(condition))
    assert loader.load(path).name == "shop"
    with pytest.raises(SpecError, match=r'5:18: rule "hot": .*can never work') as raised:
        specs.validate(path)
    assert told in str(raised.value)


def test_validate_checks_a_workflow_packages_file_and_digest(tmp_path):
    package = b"apiVersion: v1\nkind: WorkflowPackage\nmetadata: {name: a}\nspec: {handlers: [{name: b, type: shell}]}"
    action = f"type: wpk.run, file: a.yaml, sha256: '{hashlib.sha256(package).hexdigest()}'"
    (path := tmp_path / "agentspec.yaml").write_text(spec(action=action))
    with pytest.raises(SpecError, match=r"a\.yaml cannot be read"):
        specs.validate(path)
    (tmp_path / "a.yaml").write_bytes(package + b"\n")
    with pytest.raises(SpecError, match="not the pinned"):
        specs.validate(path)
    (tmp_path / "a.yaml").write_bytes(package)
    assert specs.validate(path, strict=True) == 0


def test_only_strict_fails_on_a_warning(tmp_path, capsys):
    (path := tmp_path / "agentspec.yaml").write_text(spec('labels.n > "5"'))
    assert (specs.validate(path), specs.validate(path, strict=True)) == (0, 2)
    assert capsys.readouterr().err.count(f'{path}:5:18: warning: rule "hot": text is compared') == 2


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ("tue-thu", "tue wed thu"),
        ("[Friday to Monday]", "fri sat sun mon"),
        ("'sat, sun'", "sat sun"),
        ("[weekends, wed]", "sat sun wed"),
    ],
)
def test_days_may_be_a_range(days, expected):
    assert (
        loader.loads(spec(more=f"safety: {{freeze: {{days: {days}}}}}")).safety.freeze[0].days
        == expected.split()
    )


def test_a_word_that_is_no_day_is_not_taken_for_the_nearest():
    with pytest.raises(SpecError, match=r'"mon/fri" is not a day. List them'):
        loader.loads(spec(more="safety: {freeze: {days: mon/fri}}"))


def test_an_argument_keeps_its_spelling_also_in_the_stored_spec(tmp_path):
    typed = ["chmod", "+1", "-0", "0755", "2.50", "1e+3", "True", "7"]
    loaded = loader.loads(spec(action=f"type: command, argv: [{', '.join(typed)}]"), tmp_path)
    restored = loader.restore(json.loads(json.dumps(loaded.stored)), loaded.path, None)
    for each in (loaded, restored):
        assert each.actions["fix"].configure({})[0].argv == typed


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("cron: */10 * * * *", "starts with *"),
        ("cron: * * * * *", "starts with *"),
        ("cron: @hourly", "starts with @"),
        ('condition: "a" in labels', 'starts with "'),
        ("condition: [1].exists(x, x > 0)", "starts with ["),
        ("condition: ! data.healthy", "starts with !"),
        ("condition: > 80", "starts with >"),
        ("condition: value > 1 ? true : false", 'holds ": "'),
        (r'condition: "name.matches(\d)"', "single quotes"),
        ("body: 'it is not closed", "is not closed"),
        ("argv: [echo, a", "is not closed"),
        ("name shop\n  mode: auto", "colon"),
    ],
)
def test_yaml_that_cannot_be_read_is_told_its_fix(line, told):
    with pytest.raises(SpecError) as raised:
        loader.loads(f"agent:\n  description: a\n  {line}\n")
    assert told in str(raised.value)


def test_no_damaged_yaml_shows_the_parsers_own_words():
    chance, text = random.Random(1), spec(more="safety:\n  freeze:\n    - {days: [fri]}\n")
    for _ in range(400):
        cut = chance.randrange(len(text))
        try:
            loader.loads(
                text[:cut] + chance.choice("\n\t -:*&!%@`|>'\"[]{},?#") + text[cut + chance.randrange(2) :]
            )
        except SpecError as error:
            assert not [raw for raw in ("while ", "expected ", "but found", "<block") if raw in str(error)], (
                error
            )


def test_validate_warns_once_of_each_missing_file_that_a_login_needs(tmp_path, capsys):
    keys = "{names: [web-1], user: ops, known_hosts: known_hosts, key_file: key}"
    use = f"use: {{pack: kube-prometheus, with: {{namespaces: shop, hosts: {keys}}}}}\n"
    own = "type: ssh, hosts: [a], user: ops, known_hosts: known_hosts, key_file: other, argv: [ls]"
    (file := tmp_path / "agentspec.yaml").write_text(spec(action=own, more=use))
    assert specs.validate(file) == 0
    told = capsys.readouterr().err
    assert [told.count(f"no file {tmp_path / name}.") for name in ("known_hosts", "key", "other")] == [
        1,
        1,
        1,
    ]
    assert specs.validate(file, strict=True) == 2
    for name in ("known_hosts", "key"):
        (tmp_path / name).touch()
    file.write_text(file.read_text().replace("[ls]}", "[ls]}  # as intended"))
    assert specs.validate(file, strict=True) == 0
