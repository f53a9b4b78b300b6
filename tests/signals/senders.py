"""One outage of `web-1`, as each sender words it. The bodies follow the vendors' documented fields."""

import json
from collections.abc import Callable
from dataclasses import dataclass

FIRING, RESOLVED, NO_DATA = range(3)
_TIMES = ("2026-12-25T11:50:00.000+0000", "2026-12-25T12:00:30.000+0000", "2026-12-25T12:00:10.000+0000")
_EPOCHS = (1_798_199_400, 1_798_200_030, 1_798_200_010)
_ALARM_STATES = ("ALARM", "OK", "INSUFFICIENT_DATA")
_REASONS = (
    "Threshold Crossed: 1 out of the last 1 datapoints [97.5 (25/12/26 11:45:00)] was greater than 90.",
    "Threshold Crossed: 1 datapoint [12.0 (25/12/26 11:59:00)] was not greater than 90.",
    "Insufficient Data: 1 datapoint was unknown.",
)
TOPIC = "arn:aws:sns:eu-north-1:400500600700:pages"
MAPPING = {
    "when": "has(data.probe)",
    "name": "data.probe",
    "id": "data.ref",
    "labels": {"host": "data.box", "rack": "data.rack"},
    "annotations": {"summary": "data.says"},
    "value": "data.load",
    "resolved": "data.fine",
}


def alarm(state, host="web-1", **changes):
    return {
        "AlarmName": "Busy" if host == "web-1" else f"Busy {host}",
        "AlarmArn": "arn:aws:cloudwatch:eu-north-1:400500600700:alarm:Busy",
        "AWSAccountId": "400500600700",
        "Region": "EU (Stockholm)",
        "NewStateValue": _ALARM_STATES[state],
        "NewStateReason": _REASONS[state],
        "StateChangeTime": _TIMES[state],
        "Trigger": {
            "MetricName": "load",
            "Namespace": "Shop",
            "Dimensions": [{"name": "host", "value": host}],
        },
    } | changes


def published(message, **more):
    text = message if isinstance(message, str) else json.dumps(message)
    return {"Type": "Notification", "MessageId": "n-1", "TopicArn": TOPIC, "Message": text} | more


def sns(state, host="web-1"):
    return published(alarm(state, host))


def eventbridge(state, host="web-1"):
    metric = {"name": "load", "namespace": "Shop", "dimensions": {"host": host}}
    return {
        "id": f"e-{state}",
        "detail-type": "CloudWatch Alarm State Change",
        "source": "aws.cloudwatch",
        "account": "400500600700",
        "region": "eu-north-1",
        "detail": {
            "alarmName": alarm(state, host)["AlarmName"],
            "state": {"value": _ALARM_STATES[state], "reason": _REASONS[state], "timestamp": _TIMES[state]},
            "configuration": {"metrics": [{"id": "sum"}, {"id": "m", "metricStat": {"metric": metric}}]},
        },
    }


def azure(state, host="web-1", **changes):
    essentials = {
        "alertId": f"/subscriptions/s-9/providers/Microsoft.AlertsManagement/alerts/a-{host}",
        "alertRule": "Busy",
        "severity": "Sev1",
        "signalType": "Metric",
        "monitorCondition": "Resolved" if state else "Fired",
        "alertTargetIDs": [f"/subscriptions/s-9/resourceGroups/Shop/providers/microsoft.compute/vms/{host}"],
        "firedDateTime": "2026-12-25T11:50:00.1234567Z",
    } | ({"resolvedDateTime": _TIMES[state]} if state else {})
    criterion = {"dimensions": [{"name": "host", "value": host}], "metricValue": (97.5, 12, None)[state]}
    return {
        "schemaId": "azureMonitorCommonAlertSchema",
        "data": {
            "essentials": essentials | changes,
            "alertContext": {"condition": {"allOf": [criterion]}},
            "customProperties": None,
        },
    }


def google(state, host="web-1", /, **changes):
    incident = {
        "incident_id": f"0.{host}",
        "policy_name": "Busy",
        "state": "closed" if state else "open",
        "started_at": _EPOCHS[FIRING],
        "ended_at": _EPOCHS[state] if state else None,
        "observed_value": ("97.500", "12.000", "")[state],
        "resource": {"type": "generic_node", "labels": {"host": host}},
    }
    return {"version": "1.2", "incident": incident | changes}


def datadog_default(state, host="web-1"):
    word = ("Triggered", "Recovered", "No data")[state]
    return {
        "id": f"70{state}",
        "title": f"[P2] [{word} on {{env:live,host:{host}}}] Busy",
        "body": "Look at the queue",
        "event_type": "query_alert_monitor",
        "date": str(_EPOCHS[state] * 1000),
        "org": {"id": "31", "name": "Shop"},
    }


def datadog(state, host="web-1"):
    return datadog_default(state, host) | {
        "alert_id": "88",
        "alert_transition": ("Triggered", "Recovered", "No Data")[state],
        "alert_scope": f"host:{host}, env:live",
        "tags": "monitor,team:checkout",
    }


def from_sentry(action, **data):
    return {"action": action, "installation": {"uuid": "u-1"}, "actor": {"id": "sentry"}, "data": data}


def sentry(state, host="web-1"):
    incident = {
        "id": f"5-{host}",
        "alert_rule": {"id": "2", "name": "Busy"},
        "projects": [host],
        "date_started": _TIMES[FIRING],
        "date_closed": _TIMES[state] if state else None,
        "status_method": 2 if state == NO_DATA else 3,
    }
    return from_sentry("resolved" if state else "critical", metric_alert=incident)


def sentry_issue(state, host="web-1"):
    issue = {"id": f"61{host}", "title": "Busy", "project": {"id": "3", "slug": host}}
    return from_sentry(("created", "resolved", "archived")[state], issue=issue)


def zabbix(state, host="web-1"):
    return {
        "event_id": f"9{host[-1]}",
        "event_name": "Busy",
        "event_value": "0" if state else "1",
        "event_source": "3" if state == NO_DATA else "0",
        "event_update_status": "0",
        "event_tags": '[{"tag": "team", "value": "checkout"}]',
        "host": host,
        "item_value": "97.5 %",
    }


def zabbix_default(state, host="web-1"):
    lines = ["Problem name: Busy", f"Host: {host}", "Severity: High", f"Original problem ID: 9{host[-1]}"]
    return {"Subject": "Resolved in 10m: Busy" if state else "Problem: Busy", "Message": "\r\n".join(lines)}


def kuma(state, host="web-1"):
    return {
        "heartbeat": {"status": (0, 1, 3)[state], "time": _TIMES[state][:23].replace("T", " "), "ping": 97.5},
        "monitor": {"id": int(host[-1]), "name": "Busy", "type": "ping", "hostname": host, "url": "https://"},
        "msg": "no answer",
    }


def mapped(state, host="web-1"):
    return {"probe": "Busy", "ref": int(host[-1]), "box": host, "load": "97.5", "fine": state == RESOLVED}


@dataclass(frozen=True)
class Sender:
    format: object
    body: Callable
    host_label: str = "host"
    value: float | None = 97.5
    has_no_data: bool = True
    has_times: bool = True


SENDERS = {
    "aws-sns": Sender("aws-sns", sns),
    "aws-eventbridge": Sender("aws-eventbridge", eventbridge),
    "azure": Sender("azure", azure),
    "google-cloud": Sender("google-cloud", google),
    "datadog": Sender("datadog", datadog, value=None),
    "datadog-default": Sender("datadog", datadog_default, value=None),
    "sentry": Sender("sentry", sentry, "project", None),
    "sentry-issue": Sender("sentry", sentry_issue, "project", None, has_times=False),
    "zabbix": Sender("zabbix", zabbix, has_times=False),
    "zabbix-default": Sender("zabbix", zabbix_default, value=None, has_no_data=False, has_times=False),
    "uptime-kuma": Sender("uptime-kuma", kuma, "hostname"),
    "mapping": Sender(MAPPING, mapped, has_no_data=False, has_times=False),
}
BUILT_IN = list(dict.fromkeys(each.format for each in SENDERS.values() if isinstance(each.format, str)))


def listening(target, *formats, label="host", action=None, **safety):
    """An agent that posts {"host": …} to the target's /fix for each alert whose name starts with Busy."""
    fix = {"type": "http", "url": f"{target.url}/fix", "json": {"host": f"${{{{ labels.{label} }}}}"}}
    return {
        "agent": {"name": "shop"},
        "signals": {"formats": list(formats)},
        "decide": {"rules": [{"name": "busy", "condition": 'name.startsWith("Busy")', "action": "fix"}]},
        "act": {"actions": {"fix": fix | (action or {})}},
        "safety": {"mode": "auto", **safety},
    }
