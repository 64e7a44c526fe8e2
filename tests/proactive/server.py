"""A stand-in for a ProActive server, with its quirks: REST and the scheduler's websocket on one port."""

import gzip
import socket
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from urllib.parse import parse_qsl

import orjson
from websockets.exceptions import InvalidState
from websockets.frames import Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.utils import accept_key

from tests.ducc.standins import StandIn

PASSWORD = "pä ss&=word "
SECRET = "variable-that-must-go-nowhere"
OVER = ("FINISHED", "CANCELED", "FAILED", "KILLED")


def url_of(name):
    return f"pnp://{name}:4100/w0"


def ago_ms(seconds):
    return int((time.time() - seconds) * 1000)


class Monitoring:
    """The resource manager's numbered changes."""

    def __init__(self, page_size=100):
        self.page_size = page_size
        self.counter = 0
        self.newest = {}
        self.hidden = set()
        """The keys that a tenant filter takes out."""

    def node(self, name, state="FREE", event_type=None, **fields):
        event_type = event_type or ("NODE_STATE_CHANGED" if url_of(name) in self.newest else "NODE_ADDED")
        entry = {"nodeUrl": url_of(name), "hostName": name, "nodeSource": "Local", "nodeState": state, "locked": False}
        self._note(
            url_of(name), entry | {"eventType": event_type, "previousNodeState": None, "usageInfo": None} | fields
        )

    def remove(self, name, state="FREE"):
        self.node(name, state, "NODE_REMOVED")

    def source(self, name):
        self._note(name, {"sourceName": name, "eventType": None, "nodeSourceStatus": "deployed"})

    def _note(self, key, entry):
        self.counter += 1
        first = self.newest.pop(key, {}).get("firstCounter", self.counter)
        self.newest[key] = entry | {"key": key, "counter": self.counter, "firstCounter": first}

    def page(self, counter):
        counter = -1 if counter > self.counter else counter
        entries = [entry for entry in list(self.newest.values()) if entry["counter"] > counter]
        entries = [e for e in entries if not (e["eventType"] == "NODE_REMOVED" and e["firstCounter"] > counter)]
        entries = entries[: self.page_size]
        latest = max([counter, *(entry["counter"] for entry in entries)])
        entries = [entry for entry in entries if entry["key"] not in self.hidden]
        return {
            "latestCounter": latest,
            "nodeSource": [entry for entry in entries if "sourceName" in entry],
            "nodesEvents": [entry for entry in entries if "nodeUrl" in entry],
        }


def job_info(id, status="RUNNING", owner="ann", **fields):
    times = {"submittedTime": ago_ms(60), "startTime": -1 if status == "PENDING" else ago_ms(50), "finishedTime": -1}
    counts = {f"numberOf{kind}Tasks": 0 for kind in ("Finished", "Failed", "Faulty", "InError")}
    identity = {"jobId": {"id": id, "readableName": f"etl-{id}"}, "owner": owner, "status": status}
    return identity | times | counts | {"totalNumberOfTasks": 2, "variables": {"key": SECRET}} | fields


def task_info(job, id, status="RUNNING", scheduled=-1, started=-1, finished=-1, **fields):
    return {
        "jobId": {"id": job, "readableName": f"etl-{job}"},
        "taskId": {"id": id, "readableName": f"load-{id}"},
        "taskStatus": status,
        "scheduledTime": scheduled,
        "startTime": started,
        "finishedTime": finished,
        "inErrorTime": -1,
        "executionHostName": "n3 (w0)" if started > 0 else None,
        "variables": {"key": SECRET},
        **fields,
    }


def _error(status):
    return status, {"httpErrorCode": status, "errorMessage": SECRET, "stackTrace": None, "exceptionClass": "Failure"}


def _over_rest(info):
    return {"jobOwner" if key == "owner" else key: value for key, value in info.items()}


class _WebSocket:
    def __init__(self, request, connection):
        self.socket = connection
        self._protocol = ServerProtocol(state=State.OPEN)
        self._lock = threading.Lock()
        key = accept_key(request.headers["Sec-WebSocket-Key"])
        headers = f"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {key}"
        connection.sendall(f"HTTP/1.1 101 Switching Protocols\r\n{headers}\r\n\r\n".encode())

    def __iter__(self):
        while self._protocol.state is State.OPEN and (data := self.socket.recv(2**16)):
            with self._sending():
                self._protocol.receive_data(data)
            yield from (
                frame.data.decode() for frame in self._protocol.events_received() if frame.opcode is Opcode.TEXT
            )

    def send(self, frame):
        with suppress(OSError, InvalidState), self._sending():
            self._protocol.send_text(frame.encode() if isinstance(frame, str) else orjson.dumps(frame))

    @contextmanager
    def _sending(self):
        with self._lock:
            yield
            self.socket.sendall(b"".join(self._protocol.data_to_send()))


class ProActiveServer(StandIn):
    def __init__(self, tls=None):
        super().__init__()
        self.url = f"proactive+http{'s' * bool(tls)}://ann@127.0.0.1:{self.server_port}"
        self.rm = Monitoring()
        self.jobs, self.tasks = {}, {}
        self.status = "STARTED"
        self.password = PASSWORD
        self.sessions = set()
        self.faults = {}
        """By the start of a path: the status to fail with."""
        self.refuses_others_jobs = None
        """`silently` or `with an error`, for a user who may see only their own."""
        self.listeners = {}
        self.frames = []
        self.on_request = lambda request: None
        self._tls = tls
        self._ids = count(1)

    def __exit__(self, *_):
        self.drop_listeners()
        super().__exit__()

    def drop_listeners(self):
        for connection in list(self.listeners):
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def send(self, frame):
        for connection, session in list(self.listeners.items()):
            if session in self.sessions or frame == "X":
                connection.send(frame)

    def notify(self, action, event, data=None):
        self.send({"action": action, "schedulerEvent": event, "data": data})

    def job(self, info, event=None):
        self.jobs[info["jobId"]["id"]] = info
        if event == "JOB_SUBMITTED":
            self.notify(event, event, {"jobInfo": info, "variables": {"key": SECRET}, "tasks": {}})
        elif event:
            self.notify("JOB_STATE_UPDATED", event, info)

    def task(self, info, event=None):
        self.tasks.setdefault(info["jobId"]["id"], {})[info["taskId"]["id"]] = info
        if event:
            self.notify("TASK_STATE_UPDATED", event, info)

    def finish_request(self, request, client_address):
        with (
            suppress(OSError),
            self._tls.wrap_socket(request, server_side=True) if self._tls else request as connection,
        ):
            super().finish_request(connection, client_address)

    def upgrade(self, request, connection):
        assert request.path == "/rest/scheduler/events"
        listener, session = _WebSocket(request, connection), request.headers["sessionid"]
        try:
            for frame in listener:
                self.frames.append(frame)
                if not orjson.loads(frame)["myEventsOnly"] and self.refuses_others_jobs:
                    if self.refuses_others_jobs == "with an error":
                        listener.send(_error(403)[1])
                elif session in self.sessions:
                    self.listeners[listener] = session
                    listener.send({"action": "NONE", "schedulerEvent": None, "data": None})
        finally:
            self.listeners.pop(listener, None)

    def answer(self, request):
        status, body = self._answer(request, request.path.removeprefix("/rest"))
        self.on_request(request)
        if isinstance(body, bytes):
            return status, body
        return status, gzip.compress(orjson.dumps(body), 1), ("Content-Encoding", "gzip")

    def _answer(self, request, path):
        if fault := next((status for start, status in self.faults.items() if path.startswith(start)), None):
            return _error(fault)
        if (request.method, path) in (("POST", "/scheduler/login"), ("POST", "/rm/login")):
            if dict(parse_qsl(request.body.decode())) != {"username": "ann", "password": self.password}:
                return _error(404)
            self.sessions.add(session := f"session-{next(self._ids)}")
            return 200, session.encode()
        if not request.path.startswith(("/rest/rm/", "/rest/scheduler/")):
            return 404, b"<html>Not Found</html>"
        if request.headers["sessionid"] not in self.sessions:
            return _error(401)
        match request.method, *path.split("/")[1:]:
            case ("PUT", "scheduler", "disconnect") | ("POST", "rm", "disconnect"):
                self.sessions.discard(request.headers["sessionid"])
                return 200, b""
            case "GET", "rm", "monitoring":
                return 200, self.rm.page(int(request.headers.get("clientCounter", -1)))
            case "GET", "scheduler", "status":
                return 200, self.status
            case "GET", "scheduler", "revisionjobsinfo":
                return self._list_jobs(request.query)
            case "GET", "scheduler", "jobs", job, "info" if int(job) in self.jobs:
                return 200, _over_rest(self.jobs[int(job)])
            case "GET", "scheduler", "jobs", job, "taskstates", "paginated" if int(job) in self.jobs:
                tasks = [{"name": "task", "taskInfo": task} for task in list(self.tasks.get(int(job), {}).values())]
                offset = int(request.query.get("offset", 0))
                page = tasks[offset if offset < len(tasks) else 0 :][: min(int(request.query.get("limit", 50)), 256)]
                return 200, {"size": len(tasks), "list": page}
        return _error(404)

    def _list_jobs(self, query):
        if self.refuses_others_jobs and query["myjobs"] != "true":
            return _error(403)

        def is_wanted(info):
            kind = "finished" if info["status"] in OVER else "pending" if info["status"] == "PENDING" else "running"
            return query[kind] == "true" and (query["myjobs"] != "true" or info["owner"] == "ann")

        jobs = [info for _, info in sorted(self.jobs.items(), reverse=True) if is_wanted(info)]
        page = [{"jobOwner": info["owner"], "jobInfo": _over_rest(info)} for info in jobs[int(query["index"]) :]]
        return 200, {"size": len(jobs), "map": {"7": page[: int(query["limit"])]}}
