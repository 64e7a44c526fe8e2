"""A fake ProActive server: REST and the scheduler's websocket on one port.

Its answers follow SchedulerStateRest, RMRest, ExceptionMappers and SchedulerFrontendState in ProActive 14.2.
"""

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

from tests.sources.fake_http import FakeHttpServer

PASSWORD = "pä ss&=word "
SECRET = "variable-that-must-go-nowhere"
OVER = ("FINISHED", "CANCELED", "FAILED", "KILLED")
_REST_EXCEPTIONS = "org.ow2.proactive_grid_cloud_portal.scheduler.exception"
_EXCEPTIONS = {
    401: f"{_REST_EXCEPTIONS}.NotConnectedRestException",
    403: f"{_REST_EXCEPTIONS}.PermissionRestException",
    404: f"{_REST_EXCEPTIONS}.UnknownJobRestException",
    500: "java.lang.RuntimeException",
}
LOGIN_EXCEPTION = "javax.security.auth.login.LoginException"
_NO_SCHEDULER = "org.ow2.proactive.scheduler.common.exception.ConnectionException: Failed to connect to pnp://head"
_NO_RM = "Cannot join the Resource Manager at pnp://head due to a timeout"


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
        """The keys that a tenant filter removes."""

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
    others = {"totalNumberOfTasks": 2, "startAt": None, "variables": {"key": SECRET}}
    return identity | times | counts | others | fields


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


def counters_of(statuses):
    """Return a job's counters as InternalJob keeps them. Both `finished` and `faulty` hold a task that is FAULTY."""
    kinds = {
        "Finished": ("FINISHED", "SKIPPED", "FAULTY", "FAILED", "ABORTED"),
        "Faulty": ("FAULTY", "WAITING_ON_ERROR", "NOT_RESTARTED"),
        "Failed": ("FAILED",),
        "InError": ("IN_ERROR",),
    }
    counts = {f"numberOf{kind}Tasks": sum(status in among for status in statuses) for kind, among in kinds.items()}
    return counts | {"totalNumberOfTasks": len(statuses)}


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


class ProActiveServer(FakeHttpServer):
    """Serves `rm`, `jobs` and `tasks`. Its other attributes make it fail in the ways that a real server does."""

    def __init__(self, tls=None):
        super().__init__()
        self.url = f"proactive+{'https' if tls else 'http'}://ann@127.0.0.1:{self.server_port}"
        self.rm = Monitoring()
        self.jobs, self.tasks = {}, {}
        self.status = "STARTED"
        self.password = PASSWORD
        self.sessions = set()
        self.faults = {}
        """By the start of a path: the status to fail with."""
        self.refuses_subscription = None
        """`silently` or `with an error`, for an ordinary user, who may list all jobs but follow only their own."""
        self.down = set()
        """Of `scheduler` and `rm`, those that the REST server cannot reach."""
        self.is_rm_active = True
        self.login_failure = None
        """The message of a LoginException that even the right password gets."""
        self.names_exceptions = True
        """False where web.log.hidden.exceptions is off."""
        self.listeners = {}
        """By session: its one socket that gets events, and whether only those of the user's own jobs."""
        self.on_close = lambda: None
        """Runs before the server notices that a socket has closed."""
        self._sockets = set()
        self._scheduler_sessions = set()
        self.frames = []
        self.on_request = lambda request: None
        self._tls = tls
        self._ids = count(1)

    def __exit__(self, *_):
        self.drop_listeners()
        super().__exit__()

    def drop_listeners(self):
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def send(self, frame, owner="ann"):
        for session, (connection, is_own_only) in list(self.listeners.items()):
            if (session in self.sessions or frame == "X") and (owner == "ann" or not is_own_only):
                connection.send(frame)

    def notify(self, action, event, data=None, owner="ann"):
        self.send({"action": action, "schedulerEvent": event, "data": data}, owner)

    def scheduler_event(self, event):
        """RM_DOWN and RM_UP leave REST's status as it was."""
        if event not in ("RM_DOWN", "RM_UP", "POLICY_CHANGED"):
            self.status = "STARTED" if event == "RESUMED" else event
        self.notify("SCHEDULER_STATE_UPDATED", event)

    def job(self, info, event=None):
        self.jobs[info["jobId"]["id"]] = info
        if event == "JOB_SUBMITTED":
            self.notify(event, event, {"jobInfo": info, "variables": {"key": SECRET}, "tasks": {}}, info["owner"])
        elif event:
            self.notify("JOB_STATE_UPDATED", event, info, info["owner"])

    def task(self, info, event=None):
        self.tasks.setdefault(info["jobId"]["id"], {})[info["taskId"]["id"]] = info
        if event:
            self.notify("TASK_STATE_UPDATED", event, info, self.jobs[info["jobId"]["id"]]["owner"])

    def finish_request(self, request, client_address):
        with (
            suppress(OSError),
            self._tls.wrap_socket(request, server_side=True) if self._tls else request as connection,
        ):
            super().finish_request(connection, client_address)

    def upgrade(self, request, connection):
        assert request.path == "/rest/scheduler/events"
        listener, session = _WebSocket(request, connection), request.headers["sessionid"]
        self._sockets.add(listener)
        has_subscribed = False
        try:
            for frame in listener:
                self.frames.append(frame)
                is_own_only = orjson.loads(frame)["myEventsOnly"]
                if not is_own_only and self.refuses_subscription:
                    if self.refuses_subscription == "with an error":
                        listener.send(self._error(403)[1])
                elif session in self.sessions:
                    self.listeners[session], has_subscribed = (listener, is_own_only), True
                    listener.send({"action": "NONE", "schedulerEvent": None, "data": None})
        finally:
            self._sockets.discard(listener)
            if has_subscribed:
                # It removes the session's listener, even if that is by now another socket's.
                self.on_close()
                self.listeners.pop(session, None)

    def answer(self, request):
        status, body = self._answer(request, request.path.removeprefix("/rest"))
        self.on_request(request)
        if isinstance(body, bytes):
            return status, body
        return status, gzip.compress(orjson.dumps(body), 1), ("Content-Encoding", "gzip")

    def _error(self, status, exception=None, message=SECRET):
        exception = (exception or _EXCEPTIONS[status]) if self.names_exceptions else None
        return status, {
            "httpErrorCode": status,
            "errorMessage": message,
            "stackTrace": None,
            "exceptionClass": exception,
        }

    def _log_in(self, request, service):
        if service == "scheduler" and service in self.down:
            return self._error(404, f"{_REST_EXCEPTIONS}.SchedulerRestException", _NO_SCHEDULER)
        if service in self.down:
            return self._error(500, "org.ow2.proactive.resourcemanager.exception.RMException", _NO_RM)
        form = dict(parse_qsl(request.body.decode()))
        if self.login_failure or form != {"username": "ann", "password": self.password}:
            return self._error(404, LOGIN_EXCEPTION, self.login_failure or "Incorrect Username/Password")
        self.sessions.add(session := f"session-{next(self._ids)}")
        if service == "scheduler":
            self._scheduler_sessions.add(session)
        return 200, session.encode()

    def _unreachable(self, service, session):
        if service == "rm":
            return self._error(500, message=f"org.ow2.proactive.resourcemanager.exception.RMException: {_NO_RM}")
        if session in self._scheduler_sessions:
            return self._error(404, "org.objectweb.proactive.core.ProActiveRuntimeException")
        return self._error(500, message=_NO_SCHEDULER)

    def _answer(self, request, path):
        if fault := next((status for start, status in self.faults.items() if path.startswith(start)), None):
            return self._error(fault)
        if not request.path.startswith(("/rest/rm/", "/rest/scheduler/")):
            return 404, b"<html>Not Found</html>"
        service = path.split("/")[1]
        if (request.method, path) == ("POST", f"/{service}/login"):
            return self._log_in(request, service)
        if request.headers["sessionid"] not in self.sessions:
            return self._error(401)
        if service in self.down and path != "/scheduler/disconnect":
            return self._unreachable(service, request.headers["sessionid"])
        match request.method, *path.split("/")[1:]:
            case ("PUT", "scheduler", "disconnect") | ("POST", "rm", "disconnect"):
                self.sessions.discard(request.headers["sessionid"])
                return 200, b""
            case "GET", "rm", "monitoring":
                return 200, self.rm.page(int(request.headers.get("clientCounter", -1)))
            case "GET", "rm", "isactive":
                return 200, self.is_rm_active
            case "GET", "scheduler", "status":
                return 200, self.status
            case "GET", "scheduler", "revisionjobsinfo":
                return self._list_jobs(request.query)
            case "GET", "scheduler", "jobs", job, "info" if int(job) in self.jobs:
                return 200, _over_rest(self.jobs[int(job)])
            case "GET", "scheduler", "jobs", job, "taskstates", "paginated" if int(job) in self.jobs:
                if self.refuses_subscription and self.jobs[int(job)]["owner"] != "ann":
                    return self._error(403)
                tasks = [{"name": "task", "taskInfo": task} for task in list(self.tasks.get(int(job), {}).values())]
                offset = int(request.query.get("offset", 0))
                page = tasks[offset if offset < len(tasks) else 0 :][: min(int(request.query.get("limit", 50)), 256)]
                return 200, {"size": len(tasks), "list": page}
        return self._error(404)

    def _list_jobs(self, query):
        def is_wanted(info):
            kind = "finished" if info["status"] in OVER else "pending" if info["status"] == "PENDING" else "running"
            return query[kind] == "true" and (query.get("myjobs") != "true" or info["owner"] == "ann")

        jobs = [info for _, info in sorted(self.jobs.items(), reverse=True) if is_wanted(info)]
        page = [{"jobOwner": info["owner"], "jobInfo": _over_rest(info)} for info in jobs[int(query["index"]) :]]
        return 200, {"size": len(jobs), "map": {"7": page[: int(query["limit"])]}}
