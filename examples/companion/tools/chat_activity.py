"""Who has written in the chat lately, and which of them the VTuber has not answered by name.

It counts the new messages and the 200 before them.
"""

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
# What would make a name part of a longer word. In Thai, Chinese, Japanese and Korean, no space need follow a name.
_LETTER = r"[^\W\u0e00-\u0e7f\u3000-\ud7ff]"


def run(context: dict) -> dict:
    since = time.time() - 60 * context["arguments"].get("minutes", 5)
    writers, waiting = Counter(), Counter()
    for entry in context["messages"]:  # oldest first
        actor, text = entry["labels"].get("actor", "someone"), str(entry["data"].get("text"))
        if entry["name"] == "speech":
            for viewer in list(waiting):
                if re.search(rf"(?<!{_LETTER}){re.escape(viewer)}(?!{_LETTER})", text, re.IGNORECASE):
                    del waiting[viewer]
        elif entry["name"] == "event" and actor != context["agent"] and (entry["started"] or since) >= since:
            writers[actor] += 1
            waiting[actor] += 1
    return {
        "message": f"{waiting.total()} unanswered" if waiting else "Nobody is waiting for an answer.",
        "waiting": [{"from": viewer, "messages": count} for viewer, count in waiting.items()],
        "messages_by_viewer": dict(writers),
    }
