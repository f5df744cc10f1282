"""The former names of `reflector` and `handlers`, until their last callers have moved."""

from typing import Any

from schedpolicy.kube.client import Client
from schedpolicy.kube.handlers import ByKey, Handler, ObjectKey, Objects
from schedpolicy.kube.reflector import Reflector

Key = ObjectKey
Store = Objects


class Informer(Reflector):
    def __init__(self, client: Client, kind: str, handler: Handler, namespace: str = "", **options: Any) -> None:
        super().__init__(client, kind, ByKey(handler), namespace, **options)
