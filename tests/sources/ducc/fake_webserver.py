"""A fake of DUCC's web server. Its responses follow DuccHandlerJsonFormat.java in each release."""

import re
from dataclasses import dataclass

from tests.sources.fake_http import FakeHttpServer

REDIRECT = (
    b'<html><head><script type="text/javascript"> window.location.href = "https://head:42155/"</script></head>'
    b"<body>Redirecting to <a href='https://head:42155/'>https://head:42155/</a></body></html>"
)
"""What plain HTTP gets, with status 200, where only encrypted access is allowed."""


@dataclass
class Machine:
    """One with 63 GB, of which four shares of 15 GB can be allocated. The kernel has 62 GB free."""

    name: str
    status: str = "up"
    shares: int = 0
    reason: str = ""
    swap: int = 0
    aliens: int = 0
    is_quiesced: bool = False

    def list_entry(self, release):
        sizes = {"swapInuse": self.swap, "swapFree": 8}
        if release >= "2.1":
            sizes |= {"memTotal": 63, "memReserve": 63, "memFree": 62}
        elif release >= "1.1":
            sizes |= {"memoryEffective": 60, "memoryTotal": 63, "sharesTotal": 4, "sharesInuse": self.shares}
        else:
            sizes = {"reserve": 60, "memory": 63, "swap": self.swap, "sharesTotal": 4, "sharesInuse": self.shares}
        sizes = {key: "" if self.status == "defined" else str(value) for key, value in sizes.items()}
        return {"status": self.status, "ip": "192.0.2.3", "name": self.name, "aliens": ["7"] * self.aliens, **sizes}

    def row(self, release):
        if release < "2.1":
            return ["", self.status, "192.0.2.3", self.name, *["0"] * (_MACHINE_CELLS[release] - 4)]
        load = ["0.1", _red(self.swap), "8", "on", _red(self.aliens), "12"]
        status, figures = {
            "up": (
                f'<span title="{self.reason}"class="health_green">up</span>',
                ['<span title="total=63 quantum=15" >60</span>', 60 - 15 * self.shares, *load],
            ),
            "down": (f'<span title="{self.reason}" class="health_red">down</span>', ["0", "0", *load]),
            "defined": ("defined", [""] * 8),
        }[self.status]
        flags = ["true", str(self.is_quiesced).lower()] if release >= "3.0" else []
        return [status, *flags, "192.0.2.3", self.name, "--default--", *figures]


_MACHINE_CELLS = {"1.0": 11, "1.1": 12, "2.0": 13, "2.1": 12, "2.2": 12, "3.0": 14}
RELEASES = list(_MACHINE_CELLS)


def _red(count):
    return f'<span class="health_red">{count}</span>' if count else "0"


def job_row(id, state="Running", reason="", description="index", duration="14:05", total="1000", is_debugged=False):
    if state != "Completed":
        projection = ' {+<span class="health_yellow" title="until projected completion"><i>02:00</i></span>}'
        duration = f'<span class="health_green">{duration}</span>{projection}'
    debug = '<br><span class="health_green"><div title="debug ports: driver=8000">DEBUG</div></span>'
    cells = dict.fromkeys(range(22), "<span>0</span>") | {
        0: '<span class="ducc-col-terminate"><input type="button" value="Terminate" /></span>',
        1: f'<span><a href="job.details.html?id={id}">{id}</a></span>',
        2: '<span title="date style">2014.03.05 09:15:00 Wed</span>',
        3: f"<span>{duration}</span>" if state == "Completed" else duration,
        4: '<span title="submitter PID@host: 7@head" >ann</span>',
        5: "normal" + (debug if is_debugged else ""),
        6: f'<span><span class="active_state">{state}</span></span>',
        7: reason and f'<span title="a > b">{reason}</span>',
        15: f"<span>{total}</span>",
        16: '<span><span title="seconds-per-work-item Max:19.0">212</span></span>',
        17: """<span><a href="/file.pager.html?pages=1" onclick="window.open(this.href,'_w');">1</a></span>""",
        21: f'<span title="description style">{description}</span>',
    }
    return list(cells.values())


def process_row(number, kind="UIMA", **fields):
    pid = fields.get("pid", "8812")
    return {
        "process_number": str(number),
        "log_file": f"42-{kind}-n3-{pid or 'null'}.log",
        "host_name": "n3",
        "pid": pid,
        "scheduler_state": "Allocated",
        "scheduler_state_reason": "",
        "agent_state": "Running",
        "exit": "",
        "time_init": "31",
        "time_run": "14:05",
        "time_gc": "01",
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


def _job_order(row):
    """Live jobs come first, and then the highest ids."""
    return "Completed" in row[6], -int(re.search(r"id=(\d+)", row[1])[1])


class DuccServer(FakeHttpServer):
    def __init__(self):
        super().__init__()
        self.url = f"ducc+http://127.0.0.1:{self.server_port}"
        self.release = "3.0"
        self.machines = [Machine("n1"), Machine("n3", shares=2)]
        self.jobs = [job_row(42)]
        self.processes = {"42": [process_row(1, "JD"), process_row(17)]}
        self.faults = {}
        """By page: the response to give in its place."""
        self.jobs_listed = []
        """How many each response held. The real server starts a process for each one with a failed item."""

    def answer(self, request):
        page = request.path.removeprefix("/ducc-servlet/json-format-")
        if page in self.faults:
            return self.faults[page]
        if page == "machines":
            return 200, [machine.list_entry(self.release) for machine in self.machines]
        if page == "aaData-machines":
            return 200, {"aaData": self._machine_rows()}
        if page == "aaData-jobs":
            wanted = re.search(r"DUCCjobsmax=(\d+)", request.headers.get("Cookie", ""))
            most = int(wanted[1]) if wanted and 1 <= int(wanted[1]) <= 4096 else 16
            rows = sorted(self.jobs, key=_job_order)[:most]
            self.jobs_listed.append(len(rows))
            return 200, {"aaData": rows or [["no jobs", *[""] * 21]]}
        if page == "job-processes":
            job = request.query["id"]
            return 200, {"job_number": job, "log_directory": "/logs/", "processes": self.processes.get(job, [])}
        return 200, b""

    def _machine_rows(self):
        if not self.machines:
            return [["no machines", *[""] * 12] if self.release >= "3.0" else [""] * 11]
        total = ["", "Total"] if self.release < "2.1" else ["Total"]
        total += [""] * (_MACHINE_CELLS[self.release] - len(total))
        return [total, *(machine.row(self.release) for machine in self.machines)]
