"""The limits of a job's QOS and account, from `scontrol show assoc_mgr`, and their comparison with its request.

That output is meant for people. It writes a limit as `LIMIT(USED)`, with `N` for none, memory in MiB and time in
minutes. Whatever is not recognized in it is ignored.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jobtop.protocol.events import Wait
from jobtop.sources.slurm.field_parsers import MIB, parse_duration_s, parse_size, parse_tres
from jobtop.sources.slurm.jobs import node_count
from jobtop.sources.slurm.records import JobRecord
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_age, format_size

_SETTING = re.compile(r"\b((?:Grp|Max|Min)(?:TRES\w*|Jobs(?:P[UA])?|Wall(?:PJ)?))=(\S+)")
_AMOUNT = re.compile(r"(?:([^=]+)=)?([0-9]{1,19})(?:\(([0-9]{1,19})[0-9.]*\))?")
_ASSOCIATION = re.compile(r"ClusterName=\S* Account=(\S*) UserName=([^\s(]*)\S* Partition=(\S*)")
_PARENT = re.compile(r"ParentAccount=([^\s(]+)")
_QOS = re.compile(r"QOS=([^\s(]+)")
_CUMULATIVE_SETTINGS = ("GrpTRESMins", "GrpWall")
"""Limits on all the time ever used. They grow back, or are raised, so they never rule a job out."""
_NOUNS = {"cpu": "CPU", "node": "node", "gres/gpu": "GPU", "jobs": "running job"}


class Limit(NamedTuple):
    """One limit on one resource."""

    owner: str
    """Such as `QOS small`."""
    setting: str
    """Slurm's name for it, such as MaxTRESPU."""
    resource: str
    amount: int
    used: int | None
    holder: str = ""
    """For a QOS's limit on each user or account, whose use this is."""

    @property
    def is_minimum(self) -> bool:
        """Whether a job must ask for at least this."""
        return self.setting.startswith("Min")


class Limits:
    """The limits of every QOS, and of one user's associations."""

    def __init__(self, output: str) -> None:
        self._by_qos: dict[str, list[Limit]] = {}
        self._by_association: dict[tuple[str, str, str], list[Limit]] = {}
        """By account, user and partition."""
        self._parents: dict[str, str] = {}
        limits: list[Limit] = []
        owner = holder = account = ""
        for line in output.splitlines():
            if found := _ASSOCIATION.match(line):
                account, holder = found[1], ""
                owner = f"your share of account {account}" if found[2] else f"account {account}"
                limits = self._by_association.setdefault((account, found[2], found[3]), [])
            elif found := _QOS.match(line):
                owner, holder, limits = f"QOS {found[1]}", "", self._by_qos.setdefault(found[1], [])
            elif found := _PARENT.search(line):
                self._parents[account] = found[1]
            elif "=" not in line:
                holder = line.strip()
            else:
                limits += _parse_settings(line, owner, holder)

    def of(self, job: JobRecord, uid: int | None, partition: str, partition_qos: str | None) -> list[Limit]:
        """Return the limits that hold for a job in one partition.

        A QOS's limit replaces the same one of an association. Of two QOS, the flags decide which counts, and they are
        not known, so the looser does.
        """
        holders = ("", job.account, str(uid), f"{job.user}({uid})")
        of_qos: dict[tuple[str, str], Limit] = {}
        for limit in (*self._by_qos.get(partition_qos or "", ()), *self._by_qos.get(job.qos, ())):
            if limit.holder in holders:
                other = of_qos.get((limit.setting, limit.resource))
                if other is None or (limit.amount > other.amount) != limit.is_minimum:
                    of_qos[limit.setting, limit.resource] = limit
        of_accounts = self._of_associations(job, partition)
        return [*of_qos.values(), *(each for each in of_accounts if (each.setting, each.resource) not in of_qos)]

    def _of_associations(self, job: JobRecord, partition: str) -> Iterator[Limit]:
        """Yield the user's own limits, which include those inherited, and the group limits of each account above."""
        associations, account, seen = self._by_association, job.account, set()
        yield from associations.get((account, job.user, partition)) or associations.get((account, job.user, "")) or ()
        while account and account not in seen:
            seen.add(account)
            yield from (limit for limit in associations.get((account, "", ""), ()) if limit.setting.startswith("Grp"))
            account = self._parents.get(account, "")


def _parse_settings(line: str, owner: str, holder: str) -> Iterator[Limit]:
    for setting, text in _SETTING.findall(line):
        for found in filter(None, map(_AMOUNT.fullmatch, text.split(","))):
            resource = found[1] or ("time" if "Wall" in setting else "jobs")
            used = None if found[3] is None else int(found[3])
            yield Limit(owner, setting, resource, int(found[2]), used, holder if setting[-2:] in ("PU", "PA") else "")


def exceeded_by_request(job: JobRecord, limits: list[Limit]) -> Wait | None:
    """Explain a limit that the request alone is over, if there is one."""
    request = _request_of(job)
    for limit in limits:
        asked = _asked(request, limit)
        if asked is not None and limit.setting not in _CUMULATIVE_SETTINGS:
            if limit.is_minimum and asked < limit.amount:
                rule, advice = f"requires {_amount(limit, limit.amount)}", "Ask for more, or change QOS"
            elif not limit.is_minimum and asked > limit.amount:
                rule = f"allows {_amount(limit, limit.amount)}{_scope(limit)}"
                advice = f"Ask for less, or use another {'QOS' if limit.owner.startswith('QOS') else 'account'}"
            else:
                continue
            explanation = f"it asks for {_amount(limit, asked)}, and {limit.owner} {rule}"
            return Wait(explanation=explanation, advice=advice, never_starts=True)
    return None


def full_limit(job: JobRecord, limits: list[Limit]) -> str | None:
    """Describe a limit that leaves no room for a job, with its use. One of the kind that Slurm names comes first."""
    request = _request_of(job)
    full = [each for each in limits if each.used is not None and each.used + (_asked(request, each) or 0) > each.amount]
    full += [each for each in limits if each.setting in _CUMULATIVE_SETTINGS and (each.used or 0) >= each.amount]
    if not full:
        return None
    is_of_account, is_of_jobs = job.reason.startswith("Assoc"), "Jobs" in job.reason
    limit = min(
        full, key=lambda each: (each.owner.startswith("QOS") == is_of_account, (each.resource == "jobs") != is_of_jobs)
    )
    used = f"{limit.used:,}" if limit.resource in _NOUNS else _amount(limit, limit.used or 0)
    text = f"{limit.owner} allows {_amount(limit, limit.amount)}{_scope(limit)}, with {used} in use"
    asked = _asked(request, limit)
    return text if limit.resource == "jobs" or not asked else f"{text}; it needs {_amount(limit, asked)}"


def _request_of(job: JobRecord) -> dict[str, float]:
    """Return what a job asks for, in the limits' units."""
    amounts = ((name, parse_size(text)) for name, text in parse_tres(job.resources).items())
    request: dict[str, float] = {name: amount / (MIB if name == "mem" else 1) for name, amount in amounts if amount}
    if limit_s := parse_duration_s(job.time_limit):
        request["time"] = limit_s / 60
    return request | {"jobs": 1, "node": node_count(job)}


def _asked(request: Mapping[str, float], limit: Limit) -> float | None:
    amount = request.get(limit.resource, 0 if limit.is_minimum else None)
    if amount is None or "Mins" not in limit.setting:
        return amount / request["node"] if amount and limit.setting == "MaxTRESPN" else amount
    return amount * request["time"] if "time" in request else None


def _amount(limit: Limit, amount: float) -> str:
    resource = limit.resource
    if "Mins" in limit.setting:
        return f"{amount:,.0f} {_NOUNS.get(resource, resource)}-minutes"
    if resource == "time":
        return format_age(amount * 60)
    if resource == "mem":
        return f"{format_size(amount * MIB)} of memory"
    if resource.startswith("gres/gpu:"):
        return pluralize(round(amount), f"{resource.partition(':')[2]} GPU")
    return pluralize(round(amount), _NOUNS[resource]) if resource in _NOUNS else f"{amount:,.0f} of {resource}"


def _scope(limit: Limit) -> str:
    scopes = {"PJ": " a job", "PN": " a node", "PU": " a user", "PA": " an account"}
    return scopes.get(limit.setting[-2:], " in all")
