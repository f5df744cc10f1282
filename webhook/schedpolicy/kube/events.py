"""The former shape of an Event, until its last caller has moved to `event_writer`."""

from schedpolicy.kube import event_writer
from schedpolicy.kube.event_writer import ObjectRef
from schedpolicy.kube.paths import API_VERSIONS

Recorder = event_writer.Recorder


class Event(event_writer.Event):
    def __new__(
        cls, kind: str, namespace: str, name: str, uid: str, reason: str, message: str, api_version: str = ""
    ) -> "Event":
        about = ObjectRef(api_version or API_VERSIONS[kind], kind, namespace, name, uid)
        return super().__new__(cls, about, reason, message)

    @property
    def kind(self) -> str:
        return self.about.kind
