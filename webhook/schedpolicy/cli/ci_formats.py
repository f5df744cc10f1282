"""The results of `check`, `eval` and `test` as GitHub's workflow commands, as SARIF and as JUnit XML."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.cli import finding_codes
from schedpolicy.cli.output import printable

Level = Literal["pass", "warning", "error"]

_UNREADABLE = "unreadable"
_STDIN = "<stdin>"
_PLACED = re.compile(r"(.+?):(\d+): (.*)")
_GITHUB_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_GITHUB_PROPERTY = _GITHUB_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class Entry(NamedTuple):
    file: str  # empty if it is about no one file
    line: int
    subject: str
    level: Level
    code: str
    message: str
    related: tuple[tuple[str, int, str], ...] = ()  # file, line and label

    @classmethod
    def parse(cls, text: str, level: Level, code: str) -> "Entry":
        """Makes an entry of a message, which may begin with `file:line: `."""
        if placed := _PLACED.fullmatch(text):
            return cls(placed[1], int(placed[2]), f"line {placed[2]}", level, code, placed[3])
        return cls("", 0, "input", level, code, text)

    @property
    def text(self) -> str:
        return printable("\n".join([self.message, *(f"{file}:{line}: {label}" for file, line, label in self.related)]))


@contextmanager
def reporting(output: str, command: str) -> Iterator[list[Entry]]:
    """Prints the entries, if `output` is one of `FORMATS`. A command that cannot run still gives a whole report."""
    entries: list[Entry] = []
    failure = None
    try:
        yield entries
    except UserError as error:
        failure = error
        entries += (Entry.parse(line, "error", _UNREADABLE) for line in str(error).splitlines())
    if output in FORMATS and (text := FORMATS[output](command, entries)):
        print(text, flush=True)
    if failure:
        raise failure


def _in_checkout(file: str) -> Path:
    """The file's path from the top of the checkout, which is where CI systems run their steps."""
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _github(command: str, entries: Sequence[Entry]) -> str:
    lines = []
    for entry in (each for each in entries if each.level != "pass"):
        place = {} if entry.file in ("", _STDIN) else {"file": _in_checkout(entry.file).as_posix(), "line": entry.line}
        fields = place | {"title": f"schedpolicy {command}: {entry.code}"}
        joined = ",".join(f"{key}={printable(str(each)).translate(_GITHUB_PROPERTY)}" for key, each in fields.items())
        lines.append(f"::{entry.level} {joined}::{entry.text.translate(_GITHUB_MESSAGE)}")
    return "\n".join(lines)


def _sarif(command: str, entries: Sequence[Entry]) -> str:
    from importlib.metadata import version  # slow to import

    # Code scanning refuses a result with no place, so such a failure is one of the run.
    results = [_sarif_result(each) for each in entries if each.level != "pass" and each.file]
    unplaced = [{"level": each.level, "message": _sarif_message(each.message)} for each in entries if not each.file]
    rules = [_sarif_rule(code) for code in sorted({result["ruleId"] for result in results})]
    succeeded = all(each.code != _UNREADABLE for each in entries)
    run = {
        "tool": {"driver": {"name": f"schedpolicy {command}", "version": version("schedpolicy"), "rules": rules}},
        "invocations": [{"executionSuccessful": succeeded, "toolExecutionNotifications": unplaced}],
        "results": results,
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2)


def _sarif_rule(code: str) -> Json:
    """Describes a code. GitHub's code scanning requires all three texts."""
    meaning, cure = finding_codes.describe(code)
    texts = {"shortDescription": meaning, "fullDescription": f"{meaning}. {cure}", "help": cure}
    return {"id": code} | {field: {"text": text} for field, text in texts.items()}


def _sarif_result(entry: Entry) -> Json:
    related = [
        {"id": index, "message": _sarif_message(label)} | _sarif_location(file, line)
        for index, (file, line, label) in enumerate(entry.related)
    ]
    return {
        "ruleId": entry.code,
        "level": entry.level,
        "message": _sarif_message(entry.message),
        "locations": [_sarif_location(entry.file, entry.line)],
        "relatedLocations": related,
    }


def _sarif_message(text: str) -> Json:
    """A message that stays plain text: `[text](address)` would be shown as a link."""
    return {"text": printable(text).replace("](", "] (")}


def _sarif_location(file: str, line: int) -> Json:
    path = _in_checkout(file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}


def _junit(command: str, entries: Sequence[Entry]) -> str:
    by_file: dict[str, list[Entry]] = {}
    for entry in entries:
        by_file.setdefault(entry.file, []).append(entry)
    top = Element("testsuites", _junit_totals(entries), name=f"schedpolicy {command}")
    for file, cases in by_file.items():
        name = _xml_text(_in_checkout(file).as_posix() if file else command)
        suite = SubElement(top, "testsuite", _junit_totals(cases), name=name)
        for entry in cases:
            case = SubElement(suite, "testcase", name=_xml_text(entry.subject), classname=name)
            text = _xml_text(f"{name}:{entry.line}: {entry.text}" if file else entry.text)
            if entry.level == "error":
                summary = {"type": entry.code, "message": _xml_text(entry.message.partition("\n")[0])}
                SubElement(case, "error" if entry.code == _UNREADABLE else "failure", summary).text = text
            elif entry.message:
                SubElement(case, "system-out").text = text
    indent(top)
    return tostring(top, "unicode")


def _junit_totals(entries: Sequence[Entry]) -> dict[str, str]:
    errors = sum(each.code == _UNREADABLE for each in entries)
    failures = sum(each.level == "error" for each in entries) - errors
    return {"tests": str(len(entries)), "failures": str(failures), "errors": str(errors)}


def _xml_text(text: str) -> str:
    """The text without control characters and two others, which XML has no way to write."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


FORMATS: dict[str, Callable[[str, Sequence[Entry]], str]] = {"github": _github, "sarif": _sarif, "junit": _junit}
