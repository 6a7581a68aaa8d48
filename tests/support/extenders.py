"""A scripted extender, and an engine that calls it with no HTTP in between."""

import asyncio
import json
import threading

from berth.engine.instructions import Ask
from berth.framework.verdicts import PluginError
from berth.kube.reader import EndpointError
from tests.support.engine import Harness
from tests.support.manifests import pod

SHARE = "example.com/share"
URL = "http://127.0.0.1:1"


def section(url=URL, *verbs, managed=True, **fields):
    """An entry for `extenders`, with these verbs or else only filter."""
    named = {f"{verb}Verb": verb for verb in verbs or ("filter",)}
    resources = [{"name": SHARE, "ignoredByScheduler": True}] if managed else []
    usual = {"nodeCacheCapable": True, "managedResources": resources, "weight": 1}
    return {"urlPrefix": url, **named, **usual, **fields}


def sharing(name, **fields):
    return pod(name, requests={SHARE: 1}, **fields)


def offered(body):
    nodes = body["Nodes"]
    return [each["metadata"]["name"] for each in nodes["items"]] if nodes else body["NodeNames"]


def pod_name(body):
    return body.get("PodName") or body["Pod"]["metadata"]["name"]


def accepting(*names, reason="no share left"):
    def reply(body):
        failed = {name: reason for name in offered(body) if name not in names}
        return {
            "NodeNames": [name for name in offered(body) if name in names],
            "FailedNodes": failed,
        }

    return reply


def binding(api):
    def bind(body):
        target = {"metadata": {"name": body["PodName"]}, "target": {"name": body["Node"]}}
        api.request("POST", f"/api/v1/namespaces/default/pods/{body['PodName']}/binding", target)
        return {}

    return bind


class Booking:
    """A filter like HAMi's. It drops the pod's earlier booking, and books one node's share."""

    def __init__(self, **shares):
        self.shares, self.booked = shares, {}

    def __call__(self, body):
        self.booked.pop(name := pod_name(body), None)
        taken = list(self.booked.values())
        free = [n for n in offered(body) if taken.count(n) < self.shares.get(n, 0)]
        if not free:
            return accepting()(body)
        self.booked[name] = free[-1]
        return {"NodeNames": free[-1:]}


class Script:
    """Replies by verb, each a value or a function of the request. It records the calls."""

    def __init__(self, **replies):
        self.replies = replies
        self.calls = []
        self.most_at_once = self._at_once = 0
        self._lock = threading.Lock()

    def __call__(self, path, body):
        verb = path.rpartition("/")[2]
        with self._lock:
            self.calls.append((verb, body))
            self._at_once += verb == "filter"
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            reply = self.replies[verb]
            return reply(body) if callable(reply) else reply
        finally:
            with self._lock:
                self._at_once -= verb == "filter"

    def asked(self, verb="filter"):
        return [(pod_name(body), offered(body)) for each, body in self.calls if each == verb]


class Extended(Harness):
    """While `slow`, calls stay in `in_flight` until `answer`."""

    def __init__(self, script, *manifests, extenders=None, slow=False, config=None, **options):
        self.script, self.slow, self.in_flight = script, slow, []
        config = {"extenders": extenders or [section(URL, *script.replies)], **(config or {})}
        super().__init__(*manifests, config=config, **options)

    def answer(self, position=0):
        self._complete(self.in_flight.pop(position))
        return self

    async def manifests(self, objects):
        return {o.uid: json.dumps({"metadata": {"name": o.name}}).encode() for o in objects}

    async def call(self, endpoint, path, *, body):
        reply = self.script(path, json.loads(body))
        if isinstance(reply, tuple):
            raise EndpointError(f"it returned {reply[0]}", reply[0])
        return reply if isinstance(reply, bytes) else json.dumps(reply).encode()

    def _answer(self, asks: list[Ask]):
        self.in_flight += asks
        answers = bool(self.in_flight) and not self.slow
        while self.in_flight and not self.slow:
            self.answer()
        return answers

    def _complete(self, ask):
        try:
            asyncio.run(ask.call(self))
        except PluginError as error:
            self.scheduler.answered(ask, str(error))
        else:
            self.scheduler.answered(ask)
