"""Who has written in the chat lately, and which messages the VTuber has not yet spoken after."""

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
    writers, waiting = Counter(), []
    for entry in context["observations"]:  # oldest first
        if entry["source"] != "board":
            continue
        actor, written = entry["labels"].get("actor"), entry["data"].get("t")
        recent = isinstance(written, int | float) and written >= since
        if entry["name"] == "speech":
            waiting.clear()
        elif entry["name"] == "event" and actor != context["agent"] and recent:
            writers[actor] += 1
            waiting.append({"from": actor, "text": entry["data"].get("text")})
    message = f"{len(waiting)} unanswered" if waiting else "Nobody is waiting for an answer."
    return {"message": message, "waiting": waiting, "messages_by_viewer": dict(writers)}
