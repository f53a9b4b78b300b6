"""Amazon SNS's HTTPS subscription. Its signature is not checked: that takes a certificate from a URL in the body."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from standwatch.intake.formats import keys
from standwatch.intake.formats.errors import wrong
from standwatch.intake.formats.senders import cloudwatch, states
from standwatch.intake.formats.senders.aws_eventbridge import EventBridge
from standwatch.intake.formats.senders.cloudwatch import CloudWatchConfig
from standwatch.model import Json, Observation, digest
from standwatch.plugin import Format, Notice
from standwatch.spec import jsonvalues, limits

_AT_SNS = re.compile(r"https://sns\.[a-z]{2}(-[a-z]+)+-\d\.amazonaws\.com(\.cn)?/\S*")


class Sns(Format[CloudWatchConfig]):
    def matches(self, body: Mapping[str, Json]) -> bool:
        return ("Type" in body and "TopicArn" in body) or cloudwatch.is_alarm(body)

    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        if "TopicArn" not in body:  # raw message delivery
            return [cloudwatch.from_sns(body, self.config)]
        topic = keys.text(body, "TopicArn")[:400]
        match body.get("Type"):
            case "Notification":
                message = _decoded(body.get("Message"))
                found = self._notification(body, topic, message)
                return [replace(each, data={**body, "Message": message}) for each in found]
            case "SubscriptionConfirmation":
                return [_confirmation(topic, keys.text(body, "SubscribeURL"))]
            case "UnsubscribeConfirmation":
                return [Notice(f"The subscription to {topic} was deleted, so SNS sends no more.", True)]
        raise wrong("Type", "Notification, or a confirmation of a subscription", body.get("Type"))

    def _notification(self, body: Mapping[str, Json], topic: str, message: Json) -> list[Observation]:
        if cloudwatch.is_alarm(message):
            return [cloudwatch.from_sns(message, self.config)]
        if isinstance(message, dict) and (events := EventBridge(self.config)).matches(message):
            return events.read(message)
        short = topic.rpartition(":")[2]
        attributes = keys.part(body, "MessageAttributes")
        labels = {key: keys.part(attributes, key).get("Value") for key in attributes}
        event = Observation(
            name=str(body.get("Subject") or short),
            labels=states.filled(labels | {"topic": short}),
            identity=f"{short[:80]}#{digest([topic, body.get('Subject'), message])[:16]}",
            episode=str(body.get("MessageId") or ""),
        )
        return [event]


def _decoded(message: Json) -> Json:
    """Text that holds an object or an array becomes that. Other text stays as it is."""
    if isinstance(message, str) and message.lstrip().startswith(("{", "[")):
        try:
            return jsonvalues.loads(message, limits.BODY_VALUES)
        except ValueError:
            return message
    return message


def _confirmation(topic: str, url: str) -> Notice:
    doubt = "" if _AT_SNS.fullmatch(url) else " Take care: it is not an address of Amazon SNS."
    text = f"SNS sends nothing from {topic} until a person opens its SubscribeURL.{doubt} It is {url}"
    return Notice(text, needs_person=True)
