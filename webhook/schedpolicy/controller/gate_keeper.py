"""Keeps the gates and the native defaults true to the policies, and knows which policies are in force.

It has a thread of its own, so that predicting one tenant's conflicts never delays another's gates. Each pass:

1. Compiles the gates and the native defaults from the whole store.
2. Writes the native defaults. An API server may give the old ones for two more seconds, and the new gates could send
   such a pod straight to a denial. So those namespaces get a gate that always calls, until a later pass removes it.
3. Writes the gates: the mutating ones first, as a pod must get a new default before it is denied for lacking it.
4. Notes from when each policy and exception is in force, once no such gate is left from the pass that compiled it.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from schedpolicy.api.gates import DELAY_SECONDS, templates_of
from schedpolicy.api.names import Json
from schedpolicy.controller import metrics
from schedpolicy.controller.conditions import Condition
from schedpolicy.controller.gate_defaults import DefaultsWriter, Wanted
from schedpolicy.controller.gate_owners import defaults_owner
from schedpolicy.controller.gate_writer import GateWriter, TooManyGates
from schedpolicy.controller.watches import CONFIGURATIONS, Configurations, Watches
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.policy.gates.compiler import Compiler, Gate, taking_back
from schedpolicy.policy.gates.native_cel import NativeCompiler
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.store import RULE_KINDS, ObjectId, PolicyStore, Version
from schedpolicy.policy.variables import Namespace

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.25
DEBOUNCE_SECONDS = 0.05
RECHECK_SECONDS = 30  # between passes without a change, which repair the native defaults, as no watch follows those
MAX_FAILURES = 3  # in a row; every pod then calls, so that one gate which cannot be written holds up no policy
FALLBACK_SECONDS = 60  # until the gates are tried again after that
PENDING = Condition(False, "GatesPending", "the API server may still have the gates from before this change")


class GateSettings(NamedTuple):
    configuration: str
    limit: int  # on the gates of all kinds
    scope: Scope
    platform: Platform


class _Written(NamedTuple):
    """How far a policy or an exception has come. The times are of the monotonic clock."""

    version: Version
    outdated_until: float  # when the last of the native defaults ends that were outdated as it was compiled
    in_force: float = math.inf


class GateKeeper:
    """Owns the gates' thread, store, compilers and writers for one term of the Lease.

    Each pass starts from the whole store, so one that fails loses nothing. It calls `changed` whenever more may have
    come into force. The chart's entries say whether gates are on. A flag would not do: during a rollout, a replica with
    the old flags could lead, and call a policy Ready that the gates let pods past.
    """

    def __init__(
        self,
        client: Client,
        watches: Watches,
        configurations: Configurations,
        settings: GateSettings,
        leading: Callable[[], bool],
        changed: Callable[[], object],
    ) -> None:
        self._configurations, self._settings, self._leading, self._changed = configurations, settings, leading, changed
        self._store = PolicyStore()
        self._feed = watches.subscribe(self._store)
        self._compiler, self._native_compiler = Compiler(settings.platform), NativeCompiler()
        self._writers = [GateWriter(client, kind, settings.configuration, leading) for kind in CONFIGURATIONS]
        self._defaults = DefaultsWriter(client, defaults_owner(settings.configuration), leading)
        self._written: dict[ObjectId, _Written] = {}
        self._due = math.inf  # when a pass is due without a change
        self._failures, self._retry = 0, -math.inf
        self._problem = ""  # why every pod calls, as it was last logged
        self._past_limit = 0  # the namespaces whose defaults did not fit, as their number was last logged

    def start(self) -> None:
        """Starts the thread, which ends with the term."""
        threading.Thread(target=self._run, name="gates", daemon=True).start()

    def pending(self, subject: ObjectId, version: Version, status: Json) -> bool:
        """Whether a policy or an exception is not in force yet.

        What an earlier leader called Ready stays so, as later gates include it.
        """
        written = self._written.get(subject)
        if not self._gates_are_on() or (
            written and written.version == version and written.in_force <= time.monotonic()
        ):
            return False
        stated = ((c.get("type"), c.get("status"), c.get("observedGeneration")) for c in status.get("conditions", ()))
        return ("Ready", "True", version[1]) not in stated

    def _gates_are_on(self) -> bool:
        return any(templates_of(self._configurations.get(kind)) for kind in CONFIGURATIONS)

    def _run(self) -> None:
        filled = self._feed.filled
        self._configurations.listeners.append(filled.set)
        while self._leading():
            if filled.wait(PAUSE_SECONDS) or time.time() >= self._due:
                time.sleep(DEBOUNCE_SECONDS)
                # Gates that were made from half a list would let pods past the other half.
                if self._feed.connected and self._configurations.connected and not self._pass():
                    time.sleep(PAUSE_SECONDS)
                    filled.set()
        self._configurations.listeners.remove(filled.set)
        metrics.GATES_IN_USE.values = metrics.GATES.values = {}

    def _pass(self) -> bool:
        """Makes one pass, and returns False if it must be tried again."""
        try:
            self._feed.take()
            for writer in self._writers:
                writer.refresh({} if self._failures else self._configurations.versions(writer.kind))
                writer.remove_leftovers()
            if self._gates_are_on():
                self._write()
                self._record()
            else:
                self._due, metrics.GATES_IN_USE.values, metrics.GATES.values = math.inf, {}, {}
        except ApiError as error:
            if error.status == 409:  # someone else wrote first, and the next pass reads what
                return False
            log.warning("cannot write the gates", extra={"error": str(error)})
        except Exception:
            log.exception("cannot keep the gates")
        else:
            self._failures = 0
            return True
        self._failures += 1
        if self._failures == MAX_FAILURES:
            self._retry = time.time() + FALLBACK_SECONDS
        return False

    def _write(self) -> None:
        """Compiles and writes the gates and the native defaults, or has every pod call if that cannot be done."""
        if self._failures >= MAX_FAILURES or time.time() < self._retry:
            self._due = self._retry
            self._fall_back("the gates could not be written")
            return
        self._store.index.set_time(time.time())
        self._due = min(self._store.index.next_expiry, time.time() + RECHECK_SECONDS)
        namespaces = self._store.seen_namespaces(self._settings.scope)
        try:
            gates = self._compile(namespaces)
            native = self._write_defaults(namespaces)
            if outdated := self._defaults.outdated:
                gates = [*gates, taking_back(outdated)]
                self._due = min(self._due, time.time() + min(outdated.values()) - time.monotonic())
            in_use = all([writer.write(gates) for writer in self._writers])  # noqa: C419, as each must write
        except TooManyGates as error:
            self._fall_back(str(error))
        else:
            self._writers[-1].announce_defaults(native)
            self._problem = ""
            metrics.GATES_IN_USE.values, metrics.GATES.values = {(): in_use}, {(): len(gates) * in_use}

    def _compile(self, namespaces: dict[str, Namespace]) -> list[Gate]:
        index = self._store.index
        exceptions = [each for each in index.exceptions.values() if not each.expired(index.now)]
        gates = self._compiler.compile(list(index.policies.values()), exceptions, namespaces)
        if len(gates) > self._settings.limit:
            raise TooManyGates(f"the policies need more gates than --max-gates, which is {self._settings.limit:,}")
        return gates

    def _write_defaults(self, namespaces: dict[str, Namespace]) -> bool:
        """Writes the native defaults, or removes them, and returns whether they are in use."""
        wanted = None
        if self._defaults.discover() and (place := self._writers[0].place_for_defaults()):
            defaults = self._native_compiler.compile(self._store.index, namespaces.values(), self._store.classes)
            wanted = Wanted(defaults, *place)
            if len(defaults.past_limit) > self._past_limit:
                details = {"namespaces": len(defaults.past_limit), "first": min(defaults.past_limit)}
                log.warning("some namespaces' defaults do not fit, so the webhook gives them", extra=details)
            self._past_limit = len(defaults.past_limit)
        return self._defaults.write(wanted, namespaces)

    def _fall_back(self, problem: str) -> None:
        """Has every pod call. The webhook takes native defaults back, so one that cannot be removed does no harm."""
        if problem != self._problem:
            self._problem = problem
            log.warning("every pod calls the webhook, as if gates were off", extra={"reason": problem})
        for writer in self._writers:
            writer.write(None)
        metrics.GATES_IN_USE.values = metrics.GATES.values = {(): 0}
        with suppress(ApiError):
            self._defaults.discover()
            self._defaults.write(None, self._store.namespaces)
        self._defaults.outdated.clear()

    def _record(self) -> None:
        """Notes from when each policy and exception is in force, and has `changed` called then."""
        since, outdated = max(time.monotonic() + DELAY_SECONDS, self._defaults.in_force), self._defaults.outdated
        first_end, last_end = min(outdated.values(), default=math.inf), max(outdated.values(), default=-math.inf)
        written = {}
        for subject, record in self._store.records.items():
            if subject.kind in RULE_KINDS:
                known = self._written.get(subject)
                each = known if known and known.version == record.version else _Written(record.version, last_end)
                comes_into_force = each.in_force == math.inf and each.outdated_until < first_end
                written[subject] = each._replace(in_force=since) if comes_into_force else each
        self._written = written
        if any(each.in_force == since for each in written.values()):
            timer = threading.Timer(since - time.monotonic(), self._changed)
            timer.daemon = True
            timer.start()
