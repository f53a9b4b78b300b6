"""What loads, and is probably not what its author wants. A spec that a release served is never refused for these."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from standwatch.plugin import PluginError
from standwatch.spec import env_files, expression_warnings, references, templates, variables
from standwatch.spec.annotations import Place, strings
from standwatch.spec.document import Schedule
from standwatch.spec.expressions import Expression, ExpressionError, compiled
from standwatch.spec.faults import Fault
from standwatch.spec.freeze import Freeze
from standwatch.spec.references import ACTIONS, RUNBOOKS, SOURCES
from standwatch.spec.spec import ActionSpec, EnricherSpec, SourceSpec, Spec

Found = Iterator[tuple[Place, str]]
_FIELD = r"(?:labels|annotations|data|params|steps)\.[\w.]+"
_OURS = rf"{_FIELD}|(?<![.\w])(?:value|name)\b"
_FOREIGN = re.compile(
    rf"(?<!\$)(\{{\{{.*?\}}\}}|\{{%.*?%\}}|<%.*?%>|\$\{{\s*(?:{_FIELD})\s*\}}|\$(?:labels|annotations)\.\w+"
    r"|(?<![\w{])\{(?:labels|data)\.\w+\})"
)
_SHELL_FORM = re.compile(r"(?<!\$)\$\{[A-Za-z_]\w*(?!:-)[-:=+?%#/^,][^}]*\}")
_BARE_VARIABLE = re.compile(r"(?:^(?:\w+ )?|[=/:])\$([A-Z][A-Z0-9_]+)(?=$|[/&:@])")
_SHELL_WORD = re.compile(r"\|\|?|&&|2?>>?|2>&1|\$\(.+\)")
_CONFIGURING = ("act", "observe", "safety", "signals", "decide")
_TO_CONNECT = ("known_hosts", "key_file", "cert_file", "ca_file", "kubeconfig")
_NO_SUMMER_TIME = {"EST": "America/New_York", "MST": "America/Denver", "GMT": "Europe/London"}


def failures(spec: Spec) -> list[Fault]:
    """What is certain to fail when it is used. `validate` counts these as faults, and `serve` warns of them."""
    found = [
        (place, told) for place, each in _expressions(spec) for told in expression_warnings.failures(each)
    ]
    for place, each in _plugins(spec).items():
        try:
            each.plugin.check(each.block.keys, spec.folder)
        except PluginError as error:
            found.append((place, str(error)))
    return _located(spec, iter(found))


def of(spec: Spec) -> list[Fault]:
    checks = (
        _rollbacks_by_resolution,
        _in_runbooks,
        _in_expressions,
        _in_texts,
        _in_commands,
        _in_times,
        _unread,
    )
    found = _located(spec, (each for check in checks for each in check(spec)))
    return [each for each in found if not spec.file.is_accepted(each)]


def about_files(spec: Spec) -> list[Fault]:
    """One for each file that a plug-in needs to connect, and that this machine lacks. The spec may be for another."""
    missing: dict[Path, tuple[Place, str]] = {}
    for place, each in _plugins(spec).items():
        for key in _TO_CONNECT:
            given = each.block.keys.get(key)
            if isinstance(given, str) and given and templates.OPEN not in given:
                path = spec.folder / os.path.expanduser(given)
                if not os.path.exists(path):
                    told = f"{key}: there is no file {path}. It must be there on the machine that serves this"
                    missing.setdefault(path, ((*place, key), told))
    return [each for each in _located(spec, iter(missing.values())) if not spec.file.is_accepted(each)]


def about_variables(spec: Spec, given: Collection[str] = ()) -> list[Fault]:
    """Those that change what any command does with the spec. `given` are set besides the environment."""
    return _located(spec, _unread(spec, given))


def line(fault: Fault) -> str:
    return f"{fault.file}:{fault.line}:{fault.column}: warning: {fault.message}"


def _located(spec: Spec, found: Found) -> list[Fault]:
    return sorted({spec.file.at(place, told) for place, told in found})


def _plugins(spec: Spec) -> dict[Place, SourceSpec | ActionSpec | EnricherSpec]:
    return {
        **{(*SOURCES, name): each for name, each in spec.sources.items()},
        **{(*ACTIONS, name): each for name, each in spec.actions.items()},
        **{
            tuple(int(p) if p.isdigit() else p for p in each.name.split(".")): each for each in spec.enrichers
        },
    }


def _expressions(spec: Spec) -> Iterator[tuple[Place, Expression]]:
    for place, text, _ in strings(spec.shown, Any):
        with contextlib.suppress(ExpressionError):
            if templates.OPEN in text:
                yield from ((place, each) for each in templates.parse(text).expressions)
            elif variables.is_expression(place):
                yield place, compiled(text)


def _in_expressions(spec: Spec) -> Found:
    return ((place, told) for place, each in _expressions(spec) for told in expression_warnings.doubts(each))


def _in_texts(spec: Spec) -> Found:
    for place, text, _ in strings(spec.written, Any):
        is_prose = (place[-1] == "description" and "json" not in place) or ("llm" in place and " " in text)
        if place[0] in _CONFIGURING and not is_prose and (told := _in_text(spec, place, text)):
            yield place, told


def _in_text(spec: Spec, place: Place, text: str) -> str | None:
    literal = variables.plain(place, re.sub(r"\$\{\{.*?\}\}", "", text))
    in_script = "argv" in place and " " in literal
    if place[0] == "act" and not variables.is_expression(place) and (found := _FOREIGN.search(literal)):
        meant = re.search(_OURS, found[0].lower())
        fix = (
            f"write ${{{{ {meant[0]} }}}}"
            if meant
            else "use ${{ … }}. If it is the target's own, say `# as intended`"
        )
        return f"{found[0][:60]} is sent as it stands. To fill in a value, {fix}"
    if not in_script and (found := _SHELL_FORM.search(literal)):
        return f"{found[0][:60]} stays as it stands here. Write ${{VAR}} or ${{VAR:-default}}"
    if not in_script and (found := _BARE_VARIABLE.search(literal)):
        return f"${found[1]} stays as it stands. To read the environment, write ${{{found[1]}}}"
    if "json" in place and (typed := spec.file.spellings.get(place, "")).startswith("+"):
        return f"{typed} is a number, and is sent without its +. Put it in quotes"
    return None


def _in_commands(spec: Spec) -> Found:
    for place, action in references.blocks(spec.shown, ACTIONS):
        given = action.get("argv") if action.get("type") in ("command", "ssh") else None
        argv = list(map(str, given)) if isinstance(given, list) else []
        for index, word in enumerate(argv) if "ssh" not in argv else ():  # ssh joins them for a shell
            if _SHELL_WORD.fullmatch(word) and not re.fullmatch("-[dFt]", argv[index - 1]):
                yield (
                    (*place, "argv", index),
                    f"no shell reads `{word}`. For one, write [sh, -c, 'the script']",
                )
            elif index == 0 and " " in word and "/" not in word.split()[0]:
                yield (*place, "argv", 0), "this is taken for one program's name. Make each argument an item"


def _in_times(spec: Spec) -> Found:
    for place, zone, _ in strings(spec.shown, Any):
        if place[-1] != "timezone" or "json" in place:
            continue
        if zone in _NO_SUMMER_TIME:
            yield (
                place,
                f"{zone} has no summer time. For the local time all year, use {_NO_SUMMER_TIME[zone]}",
            )
        elif found := re.fullmatch(r"Etc/GMT([-+])([1-9]\d?)", zone):
            offset = f"{'-' if found[1] == '+' else '+'}{found[2]}"
            yield place, f"{zone} is UTC{offset}: the sign is reversed. A name like Europe/Madrid is clearer"
    for (place, keys), freeze in zip(
        references.entries(spec.shown, ("safety", "freeze")), spec.safety.freeze, strict=True
    ):
        yield from _in_freeze(place, keys, freeze)
    for (place, _), schedule in zip(
        references.entries(spec.shown, ("schedule",)), spec.document.schedule, strict=True
    ):
        yield from _in_schedule(place, schedule)
    for (place, _), step in zip(
        references.entries(spec.shown, ("safety", "escalate")), spec.safety.escalate, strict=True
    ):
        if step.after >= spec.safety.expires:
            yield (
                (*place, "after"),
                "nobody is reminded, because a proposal has expired by then: see `expires`",
            )
    for name, action in spec.actions.items():
        if (verify := action.block.verify) and verify.hold > verify.within:
            yield (*ACTIONS, name, "verify"), "`for` is longer than `within`, so it can never be verified"


def _in_freeze(place: Place, keys: dict[str, Any], freeze: Freeze) -> Found:
    if keys.get("days") == [] or not keys:
        yield (
            (*place, "days"),
            "with no days listed, every day is frozen. To freeze nothing, remove the entry",
        )
    elif keys.get("actions") == []:
        yield (
            (*place, "actions"),
            "with none listed, every action is frozen. To freeze nothing, remove the entry",
        )
    elif freeze.dates and freeze.dates[1] < time.time():
        yield (*place, "to"), "this date has passed, so it freezes nothing"
    elif freeze.dates and freeze.days and set(freeze.days).isdisjoint(freeze.days_between):
        yield (*place, "days"), "none of these days lies between the dates, so it freezes nothing"
    elif freeze.start == freeze.end and not freeze.dates:
        yield (*place, "to"), "`from` and `to` are the same, so the freeze lasts 24 hours"


def _in_schedule(place: Place, schedule: Schedule) -> Found:
    minute, hour, *_ = (schedule.cron or "0 0").split()
    if minute == "*" and re.fullmatch(r"\d+|\*/\d+", hour):
        yield (*place, "cron"), "this runs every minute of those hours. For once an hour, start it with 0"


def _unread(spec: Spec, given: Collection[str] = ()) -> Found:
    beside = env_files.names_beside(spec.folder).difference(given)
    for name, place in variables.names_in(spec.written).items():
        if name in beside and not (os.environ.get(name) or os.environ.get(f"{name}_FILE")):
            yield (
                place,
                f"the .env beside the spec sets {name}, but is not read. Add --env-file {spec.folder / '.env'}",
            )


def _rollbacks_by_resolution(spec: Spec) -> Found:
    pushed = [name for rule in spec.rules.values() if rule.source not in spec.sources for name in rule.action]
    for action in () if spec.alertmanager else spec.actions_in(*pushed):
        if (verify := action.block.verify) and verify.rollback and not (verify.source and verify.condition):
            yield (
                (*ACTIONS, action.name, "verify", "rollback"),
                (
                    "`rollback: true` goes by the alert's resolution, which Alertmanager never "
                    "sends for a silenced alert and delays by up to group_interval. So a fix that worked may be rolled "
                    "back. Set signals.alertmanager, or give verify a source and a condition"
                ),
            )


def _in_runbooks(spec: Spec) -> Found:
    for action in spec.actions_in(*spec.runbooks):
        keys = action.block.keys
        if (
            action.block.type == "http"
            and str(keys.get("method")).upper() == "GET"
            and "read_only" not in keys
        ):
            yield (
                (*ACTIONS, action.name, "method"),
                "a GET counts as a change. If it only reads, set `read_only: true`",
            )
    for name, runbook in spec.runbooks.items():
        done = [step.do for step in runbook.steps[:-1] if step.do and runbook.undo]
        for action in spec.actions_in(*done):
            if action.changes and not action.may_undo:
                yield (
                    (*RUNBOOKS, name, "undo"),
                    f'it has `undo: true`, but "{action.name}" cannot be taken back',
                )
