"""Who has written in the chat lately, and which of them the VTuber has not answered by name."""

import re
import time
from collections import Counter

METADATA = {
    "name": "chat_activity",
    "description": __doc__,
    "parameters": {
        "type": "object",
        "properties": {"minutes": {"type": "integer", "minimum": 1, "maximum": 120, "default": 5}},
        "additionalProperties": False,
    },
    "read_only": True,
}


def run(context: dict) -> dict:
    since = time.time() - 60 * context["arguments"].get("minutes", 5)
    writers, waiting = Counter(), Counter()
    for entry in context["messages"]:  # oldest first
        actor, text = entry["labels"].get("actor", "someone"), str(entry["data"].get("text"))
        if entry["name"] == "speech":
            for viewer in list(waiting):
                if re.search(rf"(?<!\w){re.escape(viewer)}(?!\w)", text, re.IGNORECASE):
                    del waiting[viewer]
        elif entry["name"] == "event" and actor != context["agent"] and (entry["started"] or since) >= since:
            writers[actor] += 1
            waiting[actor] += 1
    return {
        "message": f"{waiting.total()} unanswered" if waiting else "Nobody is waiting for an answer.",
        "waiting": [{"from": viewer, "messages": count} for viewer, count in waiting.items()],
        "messages_by_viewer": dict(writers),
    }
