"""A loaded agentspec: the document, with its plug-ins found and its expressions compiled."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from standwatch.fields import Config
from standwatch.model import Json, Terms, digest
from standwatch.plugin import Action, Channel, Enricher, Format, Permanent, Source, Stream, Workflow
from standwatch.spec import templates
from standwatch.spec.annotations import Place
from standwatch.spec.document import ActionBlock, ApprovalWhen, Document, Rule, SourceBlock
from standwatch.spec.expressions import Expression, ExpressionError, compiled
from standwatch.spec.faults import Faults
from standwatch.spec.incidents import EnrichBlock
from standwatch.spec.rule_index import RuleIndex
from standwatch.spec.runbooks import WAIT, RunbookBlock, StepSpec, origin_of, steps_in
from standwatch.spec.safety import ChannelBlock, Safety
from standwatch.spec.templates import Template

TOOL_CALL = "tool.call"
"""The action that every agent with a model has, for the calls of tools that are not read-only."""
BROKER_ACTIONS = ("broker.order", "broker.cancel", "broker.rebalance")
_NO_RULES = RuleIndex()


@dataclass(frozen=True)
class SourceSpec:
    name: str
    block: SourceBlock
    plugin: type[Source[Any]] | type[Stream[Any]]
    config: Config

    @property
    def polled(self) -> bool:
        return issubclass(self.plugin, Source)

    @functools.cached_property
    def lists(self) -> bool:
        return issubclass(self.plugin, Source) and self.plugin(self.config).lists

    @functools.cached_property
    def follows(self) -> bool:
        return issubclass(self.plugin, Source) and self.plugin(self.config).follows


@dataclass(frozen=True)
class ChannelSpec:
    name: str
    """Where it stands in the spec, as in `safety.slack`."""
    block: ChannelBlock
    plugin: type[Channel[Any]]
    config: Config


@dataclass(frozen=True)
class EnricherSpec:
    name: str
    """Where it stands in the spec, as in `observe.enrich.0`."""
    block: EnrichBlock
    plugin: type[Enricher[Any]]
    config: Config


@dataclass(frozen=True)
class ActionSpec:
    name: str
    block: ActionBlock
    plugin: type[Action[Any]] | type[Workflow[Any]]
    folder: Path
    templates: Mapping[Place, Template] = field(default_factory=dict)

    @functools.cached_property
    def changes(self) -> bool:
        return not issubclass(self.plugin, Action) or self.plugin.changes_with(self.block.keys)

    @property
    def may_undo(self) -> bool:
        return not issubclass(self.plugin, Action) or self.plugin.may_undo_with(self.block.keys)

    @property
    def terms(self) -> Terms:
        approval = self.block.approval
        return Terms(approval.count, tuple(approval.by)) if isinstance(approval, ApprovalWhen) else Terms()

    @functools.cached_property
    def expressions(self) -> list[Expression]:
        """Those in its keys, and its condition for approval."""
        used = [each for template in self.templates.values() for each in template.expressions]
        if isinstance(self.block.approval, ApprovalWhen):
            used.append(compiled(self.block.approval.when))
        return used

    def configure(self, scope: Mapping[str, Json]) -> tuple[Config, str | None]:
        """The plug-in's config for one proposal, and the `target` that the spec gives, if any."""
        try:
            keys = templates.fill(self.block.keys | {"target": self.block.target}, self.templates, scope)
            target = keys.pop("target")
            config = self.plugin.config_model.model_validate(keys, context={"folder": self.folder})
        except ExpressionError as error:
            raise Permanent(f"cannot evaluate {error}") from None
        except ValidationError as error:
            raise Permanent.from_invalid(error) from None
        return config, None if target is None else templates.as_text(target)


@dataclass(frozen=True, eq=False)
class Spec:
    document: Document
    sources: Mapping[str, SourceSpec]
    actions: Mapping[str, ActionSpec]
    path: Path
    written: Json = field(repr=False)
    """As in the file. It may hold secrets, so it never leaves the process."""
    stored: Json = field(repr=False)
    """With `${VAR}` unexpanded and literal secrets masked."""
    shown: Json = field(repr=False)
    """With `${VAR}` expanded and every secret masked."""
    alertmanager: SourceSpec | None = None
    """`signals.alertmanager`, as a source that no rule sees."""
    runbook_steps: Mapping[str, StepSpec] = field(default_factory=dict)
    """Every step of every runbook, by its origin."""
    formats: Mapping[str, Format[Any]] = field(default_factory=dict)
    """`signals.formats`, in order."""
    file: Faults = field(default_factory=lambda: Faults(""), repr=False)
    """Where each value stood, and how it was spelled."""
    channels: Sequence[ChannelSpec] = ()
    enrichers: Sequence[EnricherSpec] = ()
    """`observe.enrich`, and then `incidents.diagnose`."""

    @property
    def name(self) -> str:
        return self.document.agent.name

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def safety(self) -> Safety:
        return self.document.safety

    @property
    def runbooks(self) -> Mapping[str, RunbookBlock]:
        return self.document.act.runbooks

    @property
    def simulated(self) -> bool:
        return self.document.agent.mode == "simulation"

    @functools.cached_property
    def version(self) -> str:
        return digest([self.stored, self.shown, str(self.folder)])

    @functools.cached_property
    def rules(self) -> dict[str, Rule]:
        return {rule.name: rule for rule in self.document.decide.rules}

    @functools.cached_property
    def rules_by_source(self) -> dict[str, list[Rule]]:
        found: dict[str, list[Rule]] = {}
        for rule in self.rules.values():
            found.setdefault(rule.source, []).append(rule)
        return found

    def rule_index(self, source: str) -> RuleIndex:
        return self._rule_indexes.get(source, _NO_RULES)

    @functools.cached_property
    def _rule_indexes(self) -> dict[str, RuleIndex]:
        return {source: RuleIndex(rules) for source, rules in self.rules_by_source.items()}

    @functools.cached_property
    def all_sources(self) -> Mapping[str, SourceSpec]:
        return (
            {**self.sources, self.alertmanager.name: self.alertmanager} if self.alertmanager else self.sources
        )

    @functools.cached_property
    def polled(self) -> list[str]:
        return [name for name, source in self.sources.items() if source.polled]

    @functools.cached_property
    def proposable(self) -> frozenset[str]:
        """The actions and runbooks that a model may propose."""
        llm = self.document.decide.llm
        return frozenset((*llm.may_propose, TOOL_CALL) if llm else ())

    @functools.cached_property
    def has_inbox(self) -> bool:
        """Its model is given the messages of a followed source."""
        return self.document.decide.llm is not None and any(each.follows for each in self.sources.values())

    @functools.cached_property
    def offered(self) -> tuple[str, ...]:
        """The actions and runbooks that an outside agent may propose."""
        return tuple(dict.fromkeys(self.document.mcp.may_propose)) if self.document.mcp else ()

    def description_of(self, name: str) -> str:
        """Of an action or a runbook, for a model that may propose it."""
        if action := self.actions.get(name):
            return action.block.description or (action.plugin.__doc__ or "").strip().partition("\n")[0]
        steps = ", ".join(each.name for each in self.actions_in(name) if each.name != WAIT)
        return self.runbooks[name].description or f"A runbook with the steps: {steps}"

    def cooldown_of(self, rule: str) -> float:
        """The model and outside agents share `llm:ACTION`. Where both may propose it, the longer pause holds."""
        if rule in self.rules:
            return self.rules[rule].cooldown
        action, llm, mcp = rule.removeprefix("llm:"), self.document.decide.llm, self.document.mcp
        own = llm.no_repeats.get(action, llm.cooldown) if llm else 0
        if mcp and action in self.offered:
            return max(mcp.cooldown, own if action in self.proposable else 0)
        return own

    def enrichers_of(self, source: str) -> list[EnricherSpec]:
        return [
            each
            for each in self.enrichers
            if (source in each.block.sources if each.block.sources else source not in self.all_polled)
        ]

    @functools.cached_property
    def all_polled(self) -> frozenset[str]:
        return frozenset(name for name, source in self.all_sources.items() if source.polled)

    def reached_from(self, *names: str) -> list[str]:
        """These actions and runbooks, and all that the runbooks do."""
        found = list(dict.fromkeys(names))
        for name in found:
            steps = steps_in(name, self.runbooks[name]) if name in self.runbooks else ()
            done = dict.fromkeys(step.do or WAIT for _, step in steps if not step.try_)
            found += [each for each in done if each not in found]
        return found

    def actions_in(self, *names: str) -> list[ActionSpec]:
        return [self.actions[name] for name in self.reached_from(*names) if name in self.actions]

    def sources_used(self, names: Iterable[str]) -> frozenset[str]:
        """What these actions and runbooks look up in `sources`; "*" stands for any."""
        return frozenset().union(*(self._sources_used[name] for name in names))

    def labels_used(self, name: str) -> list[str]:
        """What this action or runbook looks up in `labels`."""
        return sorted({label for each in self._expressions[name] for label in each.labels})

    @functools.cached_property
    def _sources_used(self) -> dict[str, frozenset[str]]:
        return {
            name: frozenset().union(*(e.sources for e in found)) for name, found in self._expressions.items()
        }

    @functools.cached_property
    def _expressions(self) -> dict[str, list[Expression]]:
        """Of each action and runbook, with those of all that it does."""
        own = {name: list(action.expressions) for name, action in self.actions.items()}
        for name, runbook in self.runbooks.items():
            steps = [self.runbook_steps[origin_of(place)] for place, _ in steps_in(name, runbook)]
            own[name] = [each for step in steps for each in (step.when, step.each, *step.arguments) if each]
        return {name: [e for each in self.reached_from(name) for e in own[each]] for name in own}

    def sources_read_by(self, rule: Rule) -> frozenset[str]:
        """What the rule and its actions look up in `sources`."""
        own = compiled(rule.condition).sources | compiled(rule.key or "true").sources
        return own | self.sources_used(rule.action)

    @functools.cached_property
    def sources_read_for(self) -> dict[str, frozenset[str]]:
        """For each source, what its rules and their actions look up in `sources`."""
        return {
            source: frozenset().union(*map(self.sources_read_by, rules))
            for source, rules in self.rules_by_source.items()
        }

    @property
    def account_blocks(self) -> list[SourceBlock | ActionBlock]:
        """The sources and actions that name a trading account. Asking loads none of the markets' libraries."""
        sources = [each.block for each in self.sources.values() if each.block.type == "portfolio"]
        return [
            *sources,
            *(each.block for each in self.actions.values() if each.block.type in BROKER_ACTIONS),
        ]

    def params_schema(self, action: str) -> dict[str, Json]:
        """The JSON Schema that the arguments for this action or runbook must meet."""
        spec = self.actions.get(action)
        declared = (spec.block if spec else self.runbooks[action]).params or {}
        schema: dict[str, Json] = dict(getattr(spec and spec.plugin, "params", None) or {})
        required = [key for key, each in declared.items() if "default" not in each]
        return schema | {
            "type": "object",
            "properties": {**schema.get("properties", {}), **declared},
            "required": list(dict.fromkeys([*schema.get("required", []), *required])),
            "additionalProperties": False,
        }

    def edition(self, rule: str) -> str:
        """Changes whenever the rule, its source or one of its actions is edited."""
        return self._editions.get(rule, "")

    @functools.cached_property
    def _editions(self) -> dict[str, str]:
        act = self.shown.get("act", {})
        blocks = {**act.get("actions", {}), **act.get("runbooks", {})}
        sources = self.shown.get("observe", {}).get("sources", {})

        def with_steps(name: str) -> Json:
            return (
                [blocks.get(each) for each in self.reached_from(name)]
                if name in self.runbooks
                else blocks[name]
            )

        editions = {f"llm:{name}": digest(with_steps(name)) for name in blocks}
        for block, rule in zip(
            self.shown.get("decide", {}).get("rules", []), self.rules.values(), strict=True
        ):
            editions[rule.name] = digest(
                [block, sources.get(rule.source), list(map(with_steps, rule.action))]
            )
        return editions
