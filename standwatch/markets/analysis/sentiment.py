"""Whether English financial news is good or bad for an investor.

Most of it says that something moved, so the tone depends on both: sales that rise are good, and costs that rise are
bad. Each clause is read for such moves, and for events such as an upgrade or a bankruptcy.
"""

import re
from collections.abc import Iterator

from standwatch.markets.analysis import sentiment_words as words
from standwatch.model import Json

_NEUTRAL_WITHIN = 0.15
_REACH = 70  # characters between a move and what moved


def _any_of(*lists: str) -> re.Pattern[str]:
    entries = "|".join(
        sorted(" ".join(lists).split(), key=len, reverse=True)
    )  # a phrase before its first word
    entries = re.sub(r"(?<![\\a-z])([a-z]*([a-z]))\+", r"\1(?:\2?(?:ed|ing)|e?s|e)?", entries)
    entries = re.sub(r"(?<=[)\]])\+", "(?:e?s|e|ed|ing)?", entries)
    entries = entries.replace("~", r"(?: \S+){0,4}? ").replace("_", " ")
    return re.compile(rf"(?<!\w)(?:{entries})(?!\w)")


_EVENTS = [(tone, _any_of(words.EVENTS[tone])) for tone in sorted(words.EVENTS, key=lambda t: (-abs(t), t))]
_THING, _UNWANTED = _any_of(words.WANTED, words.UNWANTED), _any_of(words.UNWANTED)
_MOVE = _any_of(words.SURGES, words.PLUNGES, words.RISES, words.FALLS)
_UP, _PLAIN = _any_of(words.SURGES, words.RISES), _any_of(words.RISES, words.FALLS)
_NEGATED = re.compile(_any_of(words.NEGATIONS).pattern + r"(?! only)(?: \S+){0,2} $")
_CLAUSE = re.compile(
    r"([.!?;:](?= |$)| [-–—]+ |\b(?:as(?! compared| well| much)|after|amid|because|while|but|despite|(?:al)?though)\b)"
)
_WEIGHT_AFTER = {
    "but": 1.5,
    "despite": 0.3,
    "although": 0.3,
    "though": 0.5,
    "after": 0.7,
    "amid": 0.7,
    "as": 0.7,
}
_BY_SO_MUCH = re.compile(r" (?:\S+ ){0,2}?[\d.,]+ ?(?:%|per ?cent|pct)| from ")
_AMOUNT = r"(?:[$€£]|\b(?:eur|usd|gbp|sek) ?)(-?\d[\d,]{0,15}(?:\.\d+)?) ?(?:(m|b)(?:n|ln|illion)?\b)?"
_COMPARED = re.compile(
    rf"{_AMOUNT}[^$€£]{{0,60}}? (?:compared (?:to|with)|versus|vs|against|from) \D{{0,30}}?{_AMOUNT}"
)
_SIGNED = re.compile(r"(?<![\w%])([+-])\d[\d.]{0,8}%")


def sentiment(text: str) -> Json:
    return {"sentiment": labelled(score(text))}


def labelled(score: float) -> dict[str, Json]:
    label = "neutral" if abs(score) < _NEUTRAL_WITHIN else "positive" if score > 0 else "negative"
    return {"score": round(score, 4), "label": label}


def score(text: str) -> float:
    """From -1 to 1: the balance of the good and the bad, nearer to 0 where there is little of either."""
    text = " ".join(re.sub(r"https?://\S+|#", "", text.lower()).replace("’", "'").split())
    parts = ["", *_CLAUSE.split(re.sub(r"\b(vs|inc|corp|co|u\.s)\.", r"\1", text))]
    tones = [
        tone * _WEIGHT_AFTER.get(opening, 1)
        for opening, clause, closing in zip(parts[::2], parts[1::2], [*parts[2::2], ""], strict=True)
        if closing != "?"  # a question reports nothing
        for tone in _tones(clause)
    ]
    return sum(tones) / (sum(map(abs, tones)) + 1)


def _tones(clause: str) -> list[float]:
    found, rest = [], clause
    for tone, pattern in _EVENTS:
        for event in pattern.finditer(rest):
            # "Layoffs fall" is a move of a thing, and not the thing happening.
            if not (_THING.fullmatch(event[0]) and _MOVE.match(rest, event.end() + 1)):
                found.append((event.start(), tone))
                rest = rest[: event.start()] + "#" * len(event[0]) + rest[event.end() :]
    found += list(_moves(rest)) or _figures(rest)
    return [tone * (-0.5 if _NEGATED.search(clause, max(at - 40, 0), at) else 1) for at, tone in found]


def _moves(clause: str) -> Iterator[tuple[int, float]]:
    for move in _MOVE.finditer(clause):
        thing = _what_moved(clause, move.start(), move.end())
        if thing or not _PLAIN.fullmatch(move[0]) or _BY_SO_MUCH.match(clause, move.end()):
            yield move.start(), (1.5 if _UP.fullmatch(move[0]) else -1.5) * _polarity(thing)


def _figures(clause: str) -> Iterator[tuple[int, float]]:
    """Moves that only numbers tell: "+4%", and "a profit of $3m, against $5m"."""
    for signed in _SIGNED.finditer(clause):
        thing = _what_moved(clause, signed.start(), signed.end())
        yield signed.start(), float(f"{signed[1]}2") * _polarity(thing)
    for pair in _COMPARED.finditer(clause):
        now, then = (float(pair[at].replace(",", "")) * (1000 if pair[at + 1] == "b" else 1) for at in (1, 3))
        if now != then and (thing := _what_moved(clause, pair.start(), pair.start())):
            yield pair.start(), (1 if now > then else -1) * _polarity(thing)


def _what_moved(clause: str, start: int, end: int) -> str | None:
    """The thing just after the move ("cuts its costs"), or else the last before it, or else the next."""
    before = [thing[0] for thing in _THING.finditer(clause, max(start - _REACH, 0), start)]
    if before and re.search(rf"loss(?:es)? per {before[-1]}\b", clause[max(start - _REACH, 0) : start]):
        before.pop()
    after = _THING.search(clause, end, end + _REACH)
    if after is None:
        return before[-1] if before else None
    between = clause[end : after.start()]
    if before and (
        between.count(" ") > 3 or re.search(r"[\d,]|\b(?:on|and|to|with|from|for|over)\b", between)
    ):
        return before[-1]
    head = _THING.match(clause, after.end() + 1)  # "production costs" are costs
    return (head or after)[0]


def _polarity(thing: str | None) -> int:
    return -1 if thing and _UNWANTED.fullmatch(thing) else 1
