"""Takes `<think>…</think>` off the start of a reply, where a server with no reasoning parser leaves it."""

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Gives the same text however the reply is split into chunks. A tag after the answer has begun is text."""

    def __init__(self) -> None:
        self._thoughts: list[str] = []
        self._held = ""
        self._inside = self._answering = False

    @property
    def thought(self) -> str:
        return "".join(self._thoughts)

    def feed(self, chunk: str) -> str:
        """The part of the answer that is now certain."""
        text, self._held = self._held + chunk, ""
        while not self._answering:
            if self._inside:
                thought, closed, text = text.partition(_CLOSE)
                if not closed:  # its end may be the start of the tag
                    thought, self._held = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
                self._thoughts.append(thought)
                if not closed:
                    return ""
                self._inside = False
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._inside, text = True, start.removeprefix(_OPEN)
            elif _OPEN.startswith(start):
                self._held = text
                return ""
            else:
                self._answering, text = True, start if self._thoughts else text
        return text

    def flush(self) -> str:
        """At the end of the reply. Reasoning that was cut off is still reasoning."""
        text, self._held = self._held, ""
        if self._inside:
            self._thoughts.append(text)
            return ""
        return text.lstrip() if self._thoughts else text
