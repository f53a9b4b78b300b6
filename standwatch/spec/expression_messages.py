"""Turns the CEL library's errors into sentences that give the fix."""

import difflib
import re
from collections.abc import Sequence

from standwatch.spec.expression_functions import ARITHMETIC

STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_PATH = r"[\w.]+(?:\[[^\]]*\])*"
_TEXT = r'"_*"'
_FOREIGN_NAMES = (
    (r"\.(some|any|every|find)\(", "write a loop as data.items.exists(x, x > 1), or with all or filter"),
    (
        r"(?<![\w.])(?:signal|alert|event|payload)\.((?:value|name|labels|annotations|data)\b)",
        "write {1} by itself",
    ),
    (
        r"\.(exists|all|filter|map)\((?!\s*\w+\s*,)",
        "a loop names its item first, as in data.items.{1}(x, x > 1)",
    ),
    (r"(?<![\w)\]])\.(?:Labels|Annotations)\.(\w+)", "write labels.{1} or annotations.{1}"),
    (
        r"\b(\w+)\{|\[\d+[smhd]\]|\b(sum|avg|rate|increase|absent)\b\s*(by\b|\()",
        "this is CEL, which sees one series at a time. Put PromQL in a source's query, and test the result here, "
        'as in labels.job == "api" && value > 80',
    ),
)
_HABITS = (
    (r"[“”‘’]", 'use straight quotes, as in "text"'),
    (r"\$?\{\{|\{%|<%", "this is an expression already, so write it without braces, as in labels.pod"),
    (r"\$(labels\.\w+|value\b)", "write {1}, without the $"),
    (r"\$\{?\w", 'write a field as labels.pod or data.host, and an environment variable as "${{NAME}}"'),
    (
        rf"({_PATH})\s*!~\s*({_TEXT})",
        "write !{1}.matches({2}). Put ^ and $ around a pattern for the whole text",
    ),
    (
        rf"({_PATH})\s*=~\s*({_TEXT})",
        "write {1}.matches({2}). Put ^ and $ around a pattern for the whole text",
    ),
    *_FOREIGN_NAMES,
    (r"[=!]~|~=?", 'match a pattern with labels.pod.matches("^web-")'),
    (
        r"(?i)\bis\s+(not\s+)?(defined|undefined|none|null)\b",
        "test a field with has(labels.team), and null with == null or != null",
    ),
    (rf"({_PATH}|{_TEXT})\s+(?i:not\s+in)\s+(.+?)(?=\s*(?:&&|\|\||$))", "write !({1} in {2})"),
    (r"\bif\b.*\belse\b|\bthen\b", "write a choice as condition ? a : b"),
    (r"\bfor\s+\w+\s+in\b", "write a loop as data.items.exists(x, x.ready), or with all, filter or map"),
    (r"\bfor\s+\d", "put the time in the rule's own key, as in `for: 5m`"),
    (r"(?i)\sbetween\s", "write a range as value >= 1 && value <= 5"),
    (r"(?i)(?<![\w.])(and|or|not)(?![\w.])", "write and, or and not as &&, || and !"),
    (r"[=!]==", "write == or !=, with two characters"),
    (r"<>", "write != for not equal"),
    (r"=[<>]", "write <= or >=, with the = last"),
    (r"[≤≥≠]", "write <=, >= or !="),
    (r"(?<![=!<>])=(?!=)", "write == to compare"),
    (r"\s-?(eq|ne|gt|ge|lt|le|is|equals)\s", "compare with ==, !=, <, <=, > or >="),
    (r"\|\s*default\b|\?\?", 'give a default with labels.?team.orValue("none")'),
    (
        r"(?<!\|)\|\s*(lower|upper|int|float|length|count|trim|string|round|join|replace|tojson)\b",
        "there are no filters. Call a function: x.lowerAscii(), x.trim(), int(x), double(x), string(x), size(x)",
    ),
    (r"(?<![|&])[|&](?![|&])", "write && for and, and || for or"),
    (
        rf"({_PATH})\s+(contains|matches|startsWith|endsWith)\s+({_TEXT})",
        "write {1}.{2}({3})",
    ),
    (
        r"(?i)\s(i?like|startswith|endswith)\s",
        'use x.startsWith("a"), x.contains("a") or x.matches("^a.*z$")',
    ),
    (r"\bin\s*\([^()]*,", "write a list in square brackets, as in x in [1, 2]"),
    (r"\d\s*%\s*(?![\w(\s])", "write the number without %: 80, or 0.8 if the value is a ratio"),
    (
        r"(?<![\w.])((?:\d+(?:ms|[smhd]))+)\b",
        'write a duration as duration("{1}"), or give seconds as a number',
    ),
    (r"(?<![\w.])\d[\d.]*\s?[kKMGT]i?B?\b", "numbers have no units. Write it out, as in 5 * 1024 * 1024"),
    (r"\d[,_]\d{3}\b|^[^(\[]*\d,\d", "write a number with a decimal point and no separators, as in 1000.5"),
    (r"\*\*|\^", "there is no power operator. Multiply instead"),
    (r"\[[-\d]*:[-\d]*\]", "take a part of text with x.substring(0, 3)"),
    (r"\w\?\.\w", 'the ? goes after the dot, as in labels.?team.orValue("none")'),
    (r"#", "a comment starts with //"),
    (r";", "this is one expression. Join conditions with && or ||"),
)
"""Each pattern sees the expression with the inside of its strings blanked. Only a faulty one is tried."""
_FUNCTIONS = {
    "len length count": "size(x)",
    "float number Number parseFloat tonumber": "double(x)",
    "str toString": "string(x)",
    "lower toLowerCase tolower lowercase": "x.lowerAscii()",
    "upper toUpperCase toupper uppercase": "x.upperAscii()",
    "strip": "x.trim()",
    "startswith starts_with hasPrefix": 'x.startsWith("a")',
    "endswith ends_with hasSuffix": 'x.endsWith("a")',
    "includes icontains find": 'x.contains("a"), or "a" in x for a list',
    "match search regex test re": 'x.matches("^a")',
    "get default": 'labels.?team.orValue("none")',
    "exists defined has_key hasKey": "has(labels.team)",
    "any all": "data.items.exists(x, x > 1) or data.items.all(x, x > 1)",
    "abs": "math.abs(x)",
    "round": "math.round(x)",
    "floor": "math.floor(x)",
    "ceil": "math.ceil(x)",
    "max": "math.greatest(a, b)",
    "min": "math.least(a, b)",
    "now time today date datetime": 'now, as in now - timestamp(data.at) < duration("1h")',
    "hour": 'now.getHours("Europe/Madrid")',
    "day_of_week weekday": 'now.getDayOfWeek("Europe/Madrid"), where Sunday is 0',
    "empty isEmpty": "size(x) == 0",
    "keys": '"a" in x, or x.map(key, key)',
}
_FUNCTION = {name: fix for names, fix in _FUNCTIONS.items() for name in names.split()}
_KNOWN_FUNCTIONS = (
    "contains startsWith endsWith matches size lowerAscii upperAscii trim split replace substring orValue"
)
_NAMES = {
    "True TRUE": "true",
    "False FALSE": "false",
    "None none nil NULL Null undefined": "null",
    "alertname __name__ signal metric": "name",
    "label Labels tags": "labels",
    "payload body event json alert trigger": "data, or labels",
    "status": "`status: resolved` in the rule to see resolutions, or labels.status or data.status",
}
_NAME = {name: fix for names, fix in _NAMES.items() for name in names.split()}
_WORDS = {
    "string": "text",
    "int": "a number",
    "uint": "a number",
    "double": "a number",
    "bool": "true or false",
    "null": "null",
    "list": "a list",
    "map": "a map",
    "timestamp": "a time",
    "duration": "a duration",
    "optional": "an optional value",
}
_TYPE = re.compile(rf"(?i)(?:^|, )(?:google\.protobuf\.)?({'|'.join(_WORDS)}|dyn)")
_LOOP = "a loop goes through a list or a map, and names its item first, as in data.items.exists(x, x > 1)"
_NOT_A_MAP = "it reads a field of something that has none, such as text, a list or null. A length is size(x)"
_OPERATORS = {name: function for function, name in ARITHMETIC.items()} | {"@in": "in", "_?_:_": "? :"}


def at_load(text: str, cause: str, place: int, variables: Sequence[str]) -> str:
    """`place` is the index in `text` at which the library objects."""
    blanked = STRING.sub(lambda found: f'"{"_" * (len(found[0]) - 2)}"', text)
    if "Illegal escape" in cause:
        return r'''a backslash needs a raw string, as in r"\d+"'''
    if "unterminated string" in cause:
        return 'a quote is not closed. In YAML, " #" starts a comment unless the whole value is in quotes'
    if "limit" in cause and "exceed" in cause:
        return "it is too long, or nested too deeply. Split it, or use `in` with a list"
    if found := re.match(r"undeclared reference to '([^']+)'", cause):
        return _habit(text, blanked, _FOREIGN_NAMES) or _unknown(found[1], text, blanked, place, variables)
    if found := re.search(r"overload for '(.+?)' applied to '(.*)'", cause):
        dashed = found[1] in ("_-_", "_/_") and _key_in_brackets(blanked, place)
        return dashed or _wrong_types(found[1], found[2])
    if "does not support field selection" in cause:
        return (not blanked.startswith(".length", place) and _key_in_brackets(blanked, place)) or _NOT_A_MAP
    if "has()" in cause or "has" in cause.split():
        return (
            _key_in_brackets(blanked, place)
            or 'has takes a field, as in has(labels.team). For a key in quotes write "a-b" in labels'
        )
    if "comprehension" in cause or "simple" in cause:
        return _LOOP
    if hint := _habit(text, blanked, _HABITS) or _key_in_brackets(blanked, place):
        return hint
    if unclosed := [a for a, b in ("()", "[]", "{}") if blanked.count(a) != blanked.count(b)]:
        return f"its brackets {unclosed[0]}… do not pair up"
    if not text[place:].strip():
        return "it ends too early" if text else "it is empty"
    return f"it makes no sense from `{text[place:][:40]}` on. Text needs quotes, and conditions && or || between them"


def at_evaluation(raw: str) -> str:
    cause = re.sub(r"^[A-Z_]+: ", "", raw)
    if found := re.search(r"Key not found in map : (.*)", cause):
        return f"there is no key {found[1]}"
    if found := re.search(r"No matching overloads found : (?:\((\w+)\)\.)?([^(]+)(?:\((.*)\))?", cause):
        return _wrong_types(found[2], ", ".join(filter(None, (found[1], found[3]))))
    for pattern, told in (
        (
            r"No matching overloads",
            "a part of it is not true or false, or not a list or a map, where one is needed",
        ),
        (r"SELECT|container type|no_such_field", _NOT_A_MAP),
        (
            r"invalid regular expression: (.*)",
            "the pattern is not valid: {1}. RE2 has no look-around or back-references",
        ),
        (r"string to int", "int(…) got text that is not a whole number. Use double(…) for a decimal"),
        (r"string to double", "double(…) got text that is not a number. It takes no units or separators"),
        (
            r"Timestamp conversion",
            'timestamp(…) takes seconds since 1970, or text like "2027-01-31T09:30:00Z"',
        ),
        (r"Duration conversion", 'duration(…) takes text like "90s", "1h30m" or "7d"'),
        (r"Index error", "a list has no item at that index. The first is 0, and the last x[size(x) - 1]"),
    ):
        if found := re.search(pattern, cause):
            return told.format(found[0], *found.groups())
    return cause


def _habit(text: str, blanked: str, habits: Sequence[tuple[str, str]]) -> str | None:
    for pattern, told in habits:
        if found := re.search(pattern, blanked):
            return told.format(*(text[slice(*found.span(n))] for n in range(found.re.groups + 1)))
    return None


def _unknown(name: str, text: str, blanked: str, place: int, variables: Sequence[str]) -> str:
    if blanked[place:].startswith("("):
        close = difflib.get_close_matches(name, _KNOWN_FUNCTIONS.split(), n=1)
        fix = _FUNCTION.get(name) or (close and f"x.{close[0]}(…)")
        return f'there is no function "{name}"' + (f". Write {fix}" if fix else "")
    if hint := _key_in_brackets(blanked, place):
        return hint
    if (name := name.partition(".")[0]) in ("now", "plan", "steps", "params", "item"):
        return f'"{name}" is not known here. This key can use: {", ".join(variables)}'
    close = difflib.get_close_matches(name.lower(), variables, n=1, cutoff=0.7)
    if name in _NAME and (_NAME[name].islower() or "labels" in variables):
        fix = f"Write {_NAME[name]}"
    elif close:
        fix = f'Did you mean "{close[0]}"?'
    elif re.search(r"(==|!=|\[|,|\w\()\s*$", blanked[:place]) and not blanked[place + len(name) :].startswith(
        "."
    ):
        word = re.split(r"[\s,)\]&|]", text[place:])[0]
        fix = f'Text needs quotes: "{word}"' + f". For a label, write labels.{name}" * ("labels" in variables)
    else:
        fix = (
            "Write "
            + f"labels.{name} for a label, or " * ("labels" in variables)
            + f"data.{name} for a field"
        )
    return f'unknown name "{name}". {fix}'


def _key_in_brackets(blanked: str, place: int) -> str | None:
    """For a key that a dot cannot name, such as one with a dash."""
    for found in re.finditer(r"\b(labels|annotations|data(?:\.[a-zA-Z_]\w*)*?)\.([\w./:-]+)", blanked):
        if found.start() <= place <= found.end():
            holder, key = found[1], found[2]
            if holder == "data" and (inner := re.match(r"((?:[a-zA-Z_]\w*\.)+)(.*)", key)):
                holder, key = f"data.{inner[1][:-1]}", inner[2]
            if holder.startswith("data") and (index := re.match(r"\d+\b", key)):
                return f"write {holder}[{index[0]}] for an item of a list"
            if not key.isidentifier() or key == "in":
                return f'write {holder}["{key}"], since a dot can name only a plain word'
    return None


def _wrong_types(function: str, types: str) -> str:
    function = _OPERATORS.get(function, function).strip("_") or function
    flat = re.sub(r"\(.*?\)+(?=\.|, |$)", "", types.replace(".(", ", ").removeprefix("(").removesuffix(")"))
    given = [_WORDS[name.lower()] for name in _TYPE.findall(flat) if name != "dyn"]
    have, compares = set(given), function in ("==", "!=", "<", "<=", ">", ">=", "in")
    if function in ("&&", "||", "!"):
        return (
            'each side of && and ||, and what follows !, must be true or false. Write x in ["a", "b"] for several '
            'values, !(x == "a") for the opposite, and has(labels.x) for presence'
        )
    if "null" in have:
        return f"{function} got null. Test a field of data with data.x != null && …, and a label with has(labels.x)"
    if have & {"a time", "a duration"}:
        fix = 'Make a time with timestamp(data.at), and a duration with duration("1h")'
    elif function == "in" and given[-1:] in (["text"], []):
        return '`in` looks in a list or a map. For a part of text, write x.contains("a")'
    elif compares and "text" in have and ("a number" in have or re.search(r"list\((int|double)", types)):
        return "it compares text with a number. Labels are text: convert one with double(…)"
    elif compares and have == {"text", "true or false"}:
        return 'it compares text with true or false. Labels are text: write "true" in quotes'
    elif compares and "true or false" in have:
        return "it compares true or false with something else. Write a range as 1 < x && x < 5, and a negation as !(…)"
    elif have == {"text", "a number"}:
        fix = "Convert text with double(…), or a number with string(…)"
    else:
        fix = ""
    told = f"{function} cannot take {' and '.join(given) or 'these values'}"
    return f"{told}. {fix}" if fix else told
