"""Evaluates a CEL selector on devices, as Kubernetes does, and within a bound on its cost."""

import re
from collections.abc import Hashable
from functools import cache
from sys import intern
from typing import Any

from schedpolicy.api.names import Json
from schedpolicy.engine.objects.resource_slices import Device, Value
from schedpolicy.engine.plugins.dynamic_resources.functions import FUNCTIONS, quantity, semver
from schedpolicy.engine.plugins.dynamic_resources.selector_cost import TooCostly, cost_of, syntax_tree

# A selector may spend this much in the units of `selector_cost`, and regains this and its length each time.
FIRST_ALLOWANCE, ALLOWANCE_PER_DEVICE = 1_000_000, 5_000
MAX_LENGTH = 10 * 1024  # the API server's limit
_MAX_VERDICT_VALUES = 1024  # in the keys of the verdicts that one selector keeps
_TOO_COSTLY = "it is too costly"

_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")
_TEXT = (
    r"//[^\n]*|(?<!\w)(?:[bB]?[rR]|[rR][bB])(?P<raw>'''|\"\"\"|'|\").*?(?P=raw)"
    r"|(?P<quote>'''|\"\"\"|'|\")(?:\\.|[^\\])*?(?P=quote)"
)
_ALIAS = re.compile(r"bind\(\s*(\w+)\s*,\s*device\.(?:attributes|capacity)\s*,")
# A look at one value, such as `device.attributes["gpu.example.com"].model`, which is not the start of a method call.
_READ = re.compile(
    r"""(?<![\w.])device\.(?:driver\b|(attributes|capacity)\[["']([\w.-]+)["']\]"""
    r"""(?:\.\??(\w+)\b(?=\s*(?:[.)=!<>&|?,\]]|in\b|$))|\[\??["'](\w+)["']\]))"""
)


class DeviceSelector:
    """One CEL expression, compiled. It keeps its latest verdicts, and what is left of its allowance.

    Once it is found too costly, or if it does not compile, it fails on every device.
    """

    def __init__(self, expression: str) -> None:
        self._allowance: float = FIRST_ALLOWANCE
        self._income = ALLOWANCE_PER_DEVICE + len(expression)
        self._reads = _reads(expression)
        self._verdicts: dict[Hashable, bool | str] = {}
        self._costs: dict[tuple[int, int], float] = {}  # by a device's numbers of domains and values, rounded up
        self._fault = "" if len(expression) <= MAX_LENGTH else f"it is longer than {MAX_LENGTH} characters"
        try:
            # The API server has checked the types, with those of its own that the library cannot be told of.
            self._program: Any = (
                None if self._fault else _environment().compile(_rewritten(expression), disable_check=True)
            )
        except RuntimeError as error:
            self._fault = f"it does not compile: {_plain(str(error))}"

    def verdict(self, device: Device) -> bool | str:
        """Returns whether the device passes, or a text that says why the selector fails on it.

        Devices that agree on all that the selector reads share one evaluation.
        """
        if self._reads is None:
            return self._evaluate(device)
        key = (device.id.driver, *[getattr(device, table).get(name) for table, name in self._reads])
        if key not in self._verdicts:
            if len(self._verdicts) * len(key) >= _MAX_VERDICT_VALUES:
                self._verdicts.clear()
            self._verdicts[key] = self._evaluate(device)
        return self._verdicts[key]

    def _evaluate(self, device: Device) -> bool | str:
        if self._fault:
            return self._fault
        try:
            attributes, capacity = _table(device.attributes), _table(device.capacity)
            self._pay(max(len(attributes), len(capacity)), max(len(device.attributes), len(device.capacity)))
            data = {"driver": device.id.driver, "attributes": attributes, "capacity": capacity}
            result = self._program.eval(data={"device": data | {"allowMultipleAllocations": device.shared}})
            kind = result.type().name()
            if kind == "ERROR":
                return _plain(result.value())
            return bool(result.value()) if kind == "BOOL" else f"it gives no boolean, but {kind.lower()}"
        except TooCostly:
            self._fault = _TOO_COSTLY
            return self._fault
        except (RuntimeError, ValueError, SystemError) as error:  # the last, for a value that Python cannot be given
            if "Iteration budget" in str(error):  # the library's own limit, of 10,000 turns
                self._fault = _TOO_COSTLY
            return self._fault or _plain(str(error))

    def _pay(self, domains: int, values: int) -> None:
        """Takes the cost of one evaluation from the allowance. Raises `TooCostly`."""
        shape = 1 << max(domains - 1, 0).bit_length(), 1 << max(values - 1, 7).bit_length()
        if shape not in self._costs:
            self._costs[shape] = cost_of(syntax_tree(self._program.serialize()), *shape, FIRST_ALLOWANCE)
        self._allowance = min(self._allowance + self._income, FIRST_ALLOWANCE) - self._costs[shape]
        if self._allowance < 0:
            raise TooCostly


def _reads(expression: str) -> list[tuple[str, str]] | None:
    """The values that the expression reads, or None unless it plainly reads no others."""
    if re.search(r"\bdevice\b", _READ.sub("", expression)):
        return None
    found = _READ.findall(expression)
    return [(table, f"{domain}/{field or key}") for table, domain, field, key in found if table]


def _rewritten(expression: str) -> str:
    """Makes an unknown domain an empty map, as it is in Kubernetes: `x[domain]` becomes `x[?domain].orValue({})`."""
    tables = "|".join([r"\.\s*(?:attributes|capacity)", *(rf"(?<![\w.]){name}" for name in _ALIAS.findall(expression))])
    tokens = re.compile(rf"{_TEXT}|(?P<domain>(?:{tables})\s*\[(?!\s*\?))|(?P<open>\[)|(?P<close>\])", re.DOTALL)
    opened: list[bool] = []  # for each open bracket, whether it holds a domain

    def edited(token: re.Match[str]) -> str:
        if token.lastgroup in ("domain", "open"):
            opened.append(token.lastgroup == "domain")
            return token[0] + "?" * opened[-1]
        return "].orValue({})" if token.lastgroup == "close" and opened and opened.pop() else token[0]

    return tokens.sub(edited, expression)


def _table(values: dict[str, Value]) -> Json:
    table: Json = {}
    for name, (kind, value) in values.items():
        domain, _, field = name.partition("/")
        read = quantity if kind == "quantity" else semver if kind == "version" else None
        table.setdefault(domain, {})[field] = read(value) if read else value
    return table


def _plain(error: str) -> str:
    """The library's message without its status codes, and without the excerpt of the rewritten text."""
    return intern(re.sub(r"^(?:[A-Z_]+: |<input>:\d+:\d+: )+| \[[A-Z_]+\]$", "", error.partition("\n")[0])[:200])


@cache
def _environment() -> Any:
    """Builds the CEL environment. It imports the library, whose 20 MiB a cluster without claims should not pay."""
    from cel_expr_python import cel

    overloads: dict[str, list[Any]] = {}
    for signature, function in FUNCTIONS.items():
        receiver, name, *arguments = re.split(r"[.(,]", f"{'.' * ('.' not in signature)}{signature[:-1]}")
        types = [getattr(cel.Type, each.upper()) for each in (receiver, *arguments) if each]
        overload = cel.Overload(signature, cel.Type.DYN, types, bool(receiver), impl=function)
        overloads.setdefault(name, []).append(overload)
    kubernetes = cel.CelExtension("kubernetes", [cel.FunctionDecl(*each) for each in overloads.items()])
    config = cel.NewEnvConfigFromYaml("extensions:\n" + "".join(f"- name: {name}\n" for name in _EXTENSIONS))
    return cel.NewEnv(config=config, variables={"device": cel.Type.DYN}, extensions=[kubernetes])
