"""The webhooks of a Sentry integration: metric alerts, issue alerts, issues and errors."""

import hmac
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from standwatch.fields import Config, Secret
from standwatch.intake.formats import keys
from standwatch.intake.formats.senders import states
from standwatch.model import Json, Observation
from standwatch.plugin import Format, Notice
from standwatch.spec.blocks import OneOrMany

_METRIC_STATES: dict[str, states.State] = {"critical": "firing", "warning": "firing", "resolved": "resolved"}
_ISSUE_STATES: dict[str, states.State] = {
    **dict.fromkeys(("created", "unresolved"), "firing"),
    **dict.fromkeys(("archived", "ignored"), "no_data"),
    "resolved": "resolved",
}
_CLOSED_WITHOUT_MEASURING = (1, 2)  # `status_method`: by hand, or because the rule was edited


class SentryConfig(Config):
    secret: Annotated[list[Annotated[Secret, Field(min_length=1)]], OneOrMany] = Field(default_factory=list)
    """The integration's client secret, or a list of several. If set, Sentry's webhooks must be signed with it."""


class Sentry(Format[SentryConfig]):
    @property
    def signature_header(self) -> str | None:
        return "Sentry-Hook-Signature" if self.config.secret else None

    def is_signed(self, body: bytes, headers: Mapping[str, str]) -> bool:
        offered = headers["sentry-hook-signature"].strip().lower().encode(errors="replace")
        expected = (hmac.new(each.encode(), body, "sha256").hexdigest() for each in self.config.secret)
        return any(hmac.compare_digest(each.encode(), offered) for each in expected)

    def matches(self, body: Mapping[str, Json]) -> bool:
        return "action" in body and "data" in body and "uuid" in keys.part(body, "installation")

    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        """By the keys of `data`: the header Sentry-Hook-Resource says the same, but is not signed."""
        action, data = keys.text(body, "action"), keys.part(body, "data")
        if "metric_alert" in data:
            return [_metric_alert(action, data)]
        if "event" in data or "error" in data:
            return [_event(data)]
        if "issue" in data and action in _ISSUE_STATES:
            return [_issue(action, keys.part(data, "issue"))]
        about = ", ".join(sorted(data))[:100]
        return [Notice(f'Sentry sent "{action[:40]}" ({about}), which is no alert. No rule sees it.')]


def _metric_alert(action: str, data: Mapping[str, Json]) -> Observation:
    incident = keys.part(data, "metric_alert")
    rule, state = keys.part(incident, "alert_rule"), states.state_of("action", action, _METRIC_STATES)
    closed = keys.instant(incident, "date_closed") if state == "resolved" else None
    if state == "resolved" and incident.get("status_method") in _CLOSED_WITHOUT_MEASURING:
        state = "no_data"
    projects = incident["projects"] if isinstance(incident.get("projects"), list) else []
    return states.alert(
        state,
        name=str(rule.get("name") or incident.get("title") or ""),
        identity=f"incident/{keys.text(incident, 'id')}",
        labels={
            "kind": "metric_alert",
            "project": ",".join(map(str, projects)),
            "environment": rule.get("environment"),
            "level": action if state == "firing" else None,
        },
        annotations={"summary": data.get("description_text"), "url": data.get("web_url")},
        at=closed or keys.instant(incident, "date_started"),
        episode=action,  # a warning that turns critical is no duplicate
    )


def _issue(action: str, issue: Mapping[str, Json]) -> Observation:
    project = keys.part(issue, "project")
    return states.alert(
        _ISSUE_STATES[action],
        name=str(issue.get("title") or ""),
        identity=f"issue/{keys.text(issue, 'id')}",
        labels={
            "kind": "issue",
            "issue": issue["id"],
            "project": project.get("slug"),
            "project_id": project.get("id"),
            "level": issue.get("level"),
        },
        annotations={"summary": issue.get("title"), "url": issue.get("web_url") or issue.get("permalink")},
        value=issue.get("count"),
        once=action == "created",
    )


def _event(data: Mapping[str, Json]) -> Observation | Notice:
    """It lasts until its issue is resolved."""
    kind, event = (
        ("issue_alert", keys.part(data, "event")) if "event" in data else ("error", keys.part(data, "error"))
    )
    listed = event["tags"] if isinstance(event.get("tags"), list) else []
    tags = {str(each[0]): each[1] for each in listed if isinstance(each, list) and len(each) == 2}
    if tags.get("sample_event") == "yes":
        return states.test_from("Sentry")
    name, issue = str(data.get("triggered_rule") or event.get("title") or ""), keys.text(event, "issue_id")
    own = {"kind": kind, "issue": issue, "project_id": event.get("project"), "level": event.get("level")}
    return states.alert(
        "firing",
        name=name,
        identity=f"issue/{issue}",
        labels=tags | states.filled(own),
        annotations={"summary": event.get("title"), "url": event.get("web_url")},
        episode=f"{event.get('event_id')}/{name}",
    )
