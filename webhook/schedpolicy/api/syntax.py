"""The syntax of names, labels, patterns and variables. Each check yields what is wrong with a text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

VARIABLE = re.compile(r"\$\(namespace(?:\.labels\.([^()]*))?\)")

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def quote(value: object) -> str:
    """Returns a user's value for a message: quoted, on one line, and of bounded length."""
    shown = json.dumps(value, default=str)
    return shown if len(shown) <= 330 else f"{shown[:327]}..."


@dataclass(frozen=True)
class Syntax:
    """One kind of text, such as a label value: its words for a message, and the checks of a field that holds one."""

    what: str
    regex: str

    def accepts(self, value: str) -> bool:
        return re.fullmatch(self.regex, value) is not None

    def literal(self, value: str) -> Iterator[str]:
        if "$(" in value:
            yield f"{quote(value)} has a variable, but only names, label values and taint values in rules may"
        elif not self.accepts(value):
            yield f"{quote(value)} is not {self.what}"

    def pattern(self, value: str) -> Iterator[str]:
        if "*" in value[:-1]:
            yield f"{quote(value)} is not a pattern: * may only end one, as in team-*"
        elif "$(" in value or not value.endswith("*"):
            yield from self.literal(value)
        elif not any(self.accepts(value[:-1] + ending) for ending in ("", "x", "/x", "x/x")):
            yield f"{quote(value)} matches nothing that is {self.what}"

    def template(self, value: str) -> Iterator[str]:
        """Yields what is wrong with a literal that may hold variables."""
        yield from _with_variables(value, self.literal(VARIABLE.sub("x", value)))

    def pattern_template(self, value: str) -> Iterator[str]:
        yield from _with_variables(value, self.pattern(VARIABLE.sub("x", value)))


def _with_variables(value: str, faults_of_sample: Iterator[str]) -> Iterator[str]:
    sample = VARIABLE.sub("x", value)
    keys = [match[1] for match in VARIABLE.finditer(value) if match[1] is not None]
    if "$(" in sample or not all(map(LABEL_KEY.accepts, keys)):
        yield f"{quote(value)} has an unknown variable; there are $(namespace) and $(namespace.labels.KEY)"
    else:
        yield from (fault.replace(quote(sample), quote(value), 1) for fault in faults_of_sample)


NAMESPACE = Syntax("a namespace name (up to 63 of a-z, 0-9 and -)", rf"(?=.{{1,63}}$){_DNS_LABEL}")
NAME = Syntax("an object name (up to 253 of a-z, 0-9, - and .)", rf"(?=.{{1,253}}$){_SUBDOMAIN}")
SCHEDULER = Syntax("a scheduler name (up to 253 of A-Z, a-z, 0-9, -, _, . and /)", r"[-A-Za-z0-9_./]{1,253}")
QUEUE_NAME = Syntax("a queue name (1 to 63 of A-Z, a-z, 0-9, -, _ and ., with a letter or digit at each end)", _WORD)
LABEL_VALUE = Syntax(
    "a label value (up to 63 of A-Z, a-z, 0-9, -, _ and ., with a letter or digit at each end)", f"(?:{_WORD})?"
)
LABEL_KEY = Syntax("a key such as zone or example.com/pool", rf"(?:(?=[^/]{{1,253}}/){_SUBDOMAIN}/)?{_WORD}")
