"""A stand-in for DUCC's web server, with its quirks."""

import re

from tests.ducc.standins import StandIn


def machine(name, status="up", free="48", **fields):
    sizes = {
        "memTotal": "50",
        "memFree": free,
        "memReserve": "48",
        "swapInuse": "0",
        "swapFree": "8",
        "heartbeat": "12",
    }
    sizes = dict.fromkeys(sizes, "") if status == "defined" else sizes
    return {"status": status, "statusReason": "", "ip": "192.0.2.3", "name": name, "aliens": [], **sizes, **fields}


def job_row(id, state="Running", reason="", description="index", duration="14:05", total="1000"):
    if state == "Running":
        duration = f'{duration}</span><span title="projected > 1 min">+02:00'
    cells = dict.fromkeys(range(22), "0") | {
        0: '<input type="button" value="Terminate"/>',
        1: f'<a href="job.details.html?id={id}">{id}</a>',
        2: "2014.03.05 09:15:00 Wed",
        3: duration,
        4: "ann",
        5: "normal",
        6: state,
        7: reason,
        15: total,
        16: "212",
        17: '<a href="log">1</a>',
        21: description,
    }
    return [f"<span>{cell}</span>" for cell in cells.values()]


def process_row(number, kind="UIMA", **fields):
    return {
        "process_number": str(number),
        "log_file": f"42-{kind}-n3-8812.log",
        "host_name": "n3",
        "pid": "8812",
        "scheduler_state": "Allocated",
        "scheduler_state_reason": "",
        "agent_state": "Running",
        "exit": "",
        "time_init": "31",
        "time_run": "14:05",
        "time_gc": '<span title="#GC=3">01</span>',
        "swap": "0.0",
        "swap_max": "0.5",
        "rss": "2.0",
        "rss_max": "2,5",
        "pct_cpu_overall": "93.0",
        "pct_cpu_current": "97.0",
        "wi_time_avg": "4",
        "wi_time_max": "19",
        "wi_time_min": "0",
        "wi_done": "212",
        "wi_error": "1",
        "wi_retry": "N/A",
        "wi_preempt": "",
        **fields,
    }


class DuccServer(StandIn):
    def __init__(self):
        super().__init__()
        self.url = f"ducc+http://127.0.0.1:{self.server_port}"
        self.machines = [machine("n1"), machine("n3", free="30")]
        self.jobs = [job_row(42)]
        self.processes = {"42": [process_row(1, "JD"), process_row(17)]}
        self.notice = "no jobs"
        self.faults = {}
        """By page: the answer to give in its place."""

    def answer(self, request):
        page = request.path.removeprefix("/ducc-servlet/json-format-")
        if page in self.faults:
            return self.faults[page]
        if page == "machines":
            return 200, self.machines
        if page == "aaData-jobs":
            wanted = re.search(r"DUCCjobsmax=(\d+)", request.headers.get("Cookie", ""))
            most = int(wanted[1]) if wanted and 1 <= int(wanted[1]) <= 4096 else 16
            return 200, {"aaData": self.jobs[:most] or [[self.notice, *[""] * 21]]}
        if page == "job-processes":
            job = request.query["id"]
            return 200, {"job_number": job, "log_directory": "/logs/", "processes": self.processes.get(job, [])}
        return 200, b""
