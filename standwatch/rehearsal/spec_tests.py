"""Reads a file of spec tests, checks it against its spec, and runs it."""

import functools
import time
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from pydantic import ValidationError

from standwatch.intake import formats
from standwatch.model import SIGNAL, ActionState
from standwatch.rehearsal import offline
from standwatch.rehearsal.runner import Failure, ScriptRunner
from standwatch.rehearsal.script import Script, ScriptFile, ScriptStep
from standwatch.spec import warnings, yaml_file
from standwatch.spec.annotations import Place
from standwatch.spec.faults import Fault, Faults, SpecError, suggest
from standwatch.spec.spec import Spec


@dataclass(frozen=True)
class Result:
    name: str
    file: str
    line: int
    """Of what failed, or else of the test."""
    problem: str | None = None
    seconds: float = 0


@dataclass(frozen=True)
class Suite:
    file: str
    results: list[Result] = field(default_factory=list)
    unset: list[str] = field(default_factory=list)
    """Variables that were stood in for."""
    faults: list[Fault] = field(default_factory=list)
    """Why none of its tests could run."""
    warnings: list[Fault] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.faults and not any(each.problem for each in self.results)


def run_file(path: Path) -> Suite:
    try:
        faults = yaml_file.read(path)
        document = _document(faults)
        load = functools.cache(lambda env: offline.load(path.parent / document.spec, dict(env)))
        loaded = [load(frozenset((document.env | script.env).items())) for script in document.tests]
        for index, script in enumerate(document.tests):
            _check(loaded[index][0], script, ("tests", index), faults)
        faults.raise_any()
    except SpecError as error:
        return Suite(str(path), faults=error.faults)
    results = []
    for index, script in enumerate(document.tests):
        began, problem = time.perf_counter(), None
        place: Place = ("tests", index)
        try:
            ScriptRunner(loaded[index][0], script, (script.start or document.start).timestamp()).run()
        except Failure as failure:
            place, problem = (*place, *failure.place), str(failure)
        line, _ = faults.position(place, at_key=True)
        results.append(Result(script.name, str(path), line, problem, time.perf_counter() - began))
    unread = warnings.about_variables(loaded[0][0], document.env | document.tests[0].env) if loaded else []
    return Suite(str(path), results, sorted({name for _, unset in loaded for name in unset}), warnings=unread)


def junit(suites: list[Suite]) -> bytes:
    def add(
        parent: ElementTree.Element, tag: str, text: str = "", **attributes: object
    ) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag, {k: _printable(v) for k, v in attributes.items()})
        element.text = _printable(text)
        return element

    root = ElementTree.Element("testsuites")
    for suite in suites:
        failures, errors = sum(bool(each.problem) for each in suite.results), int(bool(suite.faults))
        counts = {"tests": len(suite.results) + errors, "failures": failures, "errors": errors}
        parent = add(root, "testsuite", "", name=suite.file, **counts)
        if suite.faults:
            case = add(parent, "testcase", name="the file loads", classname=suite.file)
            add(case, "error", "\n".join(map(str, suite.faults)), message=suite.faults[0])
        for each in suite.results:
            where = {"classname": each.file, "file": each.file, "line": each.line}
            case = add(parent, "testcase", "", name=each.name, time=f"{each.seconds:.4f}", **where)
            if each.problem:
                told = f"{each.file}:{each.line}: {each.problem}"
                add(case, "failure", told, message=told.splitlines()[0])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _printable(value: object) -> str:
    """XML cannot hold a control character, even escaped."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(value))


def _document(faults: Faults) -> ScriptFile:
    if not isinstance(faults.data, dict) or "agent" in faults.data:
        faults.add((), 'a test file has "spec" and "tests", and is kept beside the agentspec')
        raise SpecError(faults.found)
    try:
        return ScriptFile.model_validate(faults.data)
    except ValidationError as error:
        faults.add_invalid(error, ScriptFile)
        raise SpecError(faults.found) from None


def _check(spec: Spec, script: Script, base: Place, faults: Faults) -> None:
    given, latest = script.given, 0.0
    for key, names in (("holding", given.holding), ("earned", given.earned), ("stopped", given.stopped)):
        for name in names:
            _known("rule", name, list(spec.rules), (*base, "given", key), faults)
    for index, step in enumerate(script.steps):
        place = (*base, "steps", index)
        if step.at is not None and step.at < latest:
            faults.add((*place, "at"), "at: this is earlier than the step before")
        latest = max(latest, step.at or 0)
        _check_step(spec, step, place, faults)


def _check_step(spec: Spec, step: ScriptStep, place: Place, faults: Faults) -> None:
    named: dict[str, list[str | None]] = {
        "source": [step.source],
        "sources": list(step.sources),
        "context": list(step.context),
    }
    for key, name in ((key, name) for key, names in named.items() for name in names):
        _known("source", name, [*spec.sources, SIGNAL], (*place, key), faults)
    for key, name in (("reset", step.reset), ("revoke", step.revoke)):
        _known("rule", name, list(spec.rules), (*place, key), faults)
    for key, body in (("signal", step.signal), ("webhook", step.webhook)):
        try:
            formats.from_json({} if body is None else body, spec.formats)
        except formats.BadSignal as error:
            faults.add((*place, key), f"{key}: {error}. POST /agent/signals would refuse it")
    for key, expected in (("expect", step.expect), ("changed", step.changed)):
        for index, each in enumerate(expected or ()):
            _known(
                "state",
                each.get("state"),
                [s for s in ActionState if s.public is s],
                (*place, key, index, "state"),
                faults,
            )


def _known(kind: str, name: object, choices: list[str], place: Place, faults: Faults) -> None:
    if name is not None and name not in choices:
        faults.add(place, f'there is no {kind} "{name}".{suggest(name, choices)}')
