"""Why jobs wait, on a real Slurm with limits, with a job for each reason that it can give."""

import re

import orjson
import pytest

from jobtop.loading.loader import JobLoader
from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.sources.slurm import client, commands
from tests.events import values
from tests.servers import eventually, exported, jobtop
from tests.sources.slurm.accounting_cluster import AccountingCluster
from tests.sources.slurm.cluster import NOBODY, needs_root
from tests.terminal import JOBTOP, Terminal

SETTINGS = (
    "MinJobAge=2",
    "Licenses=matlab:1",
    "PartitionName=short Nodes=n[01-02] MaxTime=10",
    "PartitionName=closed Nodes=n01 State=DOWN",
    "PartitionName=spare Nodes=n04",
    "PartitionName=out Nodes=n03",
    *(f"PartitionName={name} Nodes=n01" for name in ("inactive", "for_small", "not_normal", "for_chem")),
)
SMALL = "-q small -t 30"
RUNNING = {
    "small": SMALL,
    "small_too": SMALL,
    "chem": "-A chem -n4",
    "gpus": "-p gpu --gres=gpu:4 -t 60",
    "licence": "-L matlab",
    "named": "-J only",
    "one_cpu": "-q narrow",
    "one_of_lab": "-A lab",
}
WAITING = {
    "held": ("-H", "JobHeldUser", "waiting", "held by its owner. Release it: scontrol release {held}"),
    "held_by_site": ("--begin=now+1hour", "JobHeldAdmin", "waiting", "held by an administrator"),
    "later": ("--begin=now+1hour", "BeginTime", "waiting", "it may not start before "),
    "after_held": ("-d afterok:{held}", "Dependency", "waiting", "waits for {held}, which is held"),
    "chain": (
        "-d afterany:{after_held}",
        "Dependency",
        "waiting",
        "waits for {after_held}, which waits for {held}, which is held. Release {held}",
    ),
    "after_running": ("-d afterok:{chem}", "Dependency", "waiting", "waits for {chem}, which is running"),
    "after_failed": (
        "-d afterok:{failed}",
        "DependencyNeverSatisfied",
        "never_starts",
        "waits for {failed}, which failed with exit 3",
    ),
    "after_futile": ("-d afterok:{after_failed}", "Dependency", "never_starts", "{failed}, which failed with exit 3"),
    "either": ("-d afterok:{failed}?afterok:{chem}", "Dependency", "waiting", "waits for {chem}, which is running"),
    "singleton": ("-J only -d singleton", "Dependency", "waiting", "an earlier job of the same name"),
    "third_job": (SMALL, "QOSMaxJobsPerUserLimit", "waiting", "QOS small allows 2 running jobs a user, with 2 in use"),
    "many_cpus": (f"{SMALL} -n6", "QOSMax", "never_starts", "it asks for 6 CPUs, and QOS small allows 4 CPUs a user"),
    "many_gpus": (f"{SMALL} -p gpu --gres=gpu:2", "QOSMax", "never_starts", "2 GPUs, and QOS small allows 1 GPU"),
    "long": ("-q small -t 120", "QOSMax", "never_starts", "it asks for 2h00m, and QOS small allows 1h00m a job"),
    "held_and_long": ("-H -q small -t 120", "JobHeldUser", "never_starts", "QOS small allows 1h00m a job"),
    "more_cpus": (
        "-q narrow -n2",
        "QOSMaxCpuPerUserLimit",
        "waiting",
        "QOS narrow allows 2 CPUs a user, with 1 in use; it needs 2 CPUs",
    ),
    "a_gpu": ("-q narrow -p gpu --gres=gpu:2", "QOSMaxGRESPerUser", "never_starts", "QOS narrow allows 1 GPU a user"),
    "wall": ("-q brief -t 9", "QOSMaxWallDurationPerJobLimit", "never_starts", "9m, and QOS brief allows 5m a job"),
    "per_node": ("-q brief -t 1 -N1 -n4", "QOSMaxCpuPerNode", "never_starts", "QOS brief allows 3 CPUs a node"),
    "booked": ("-q booked -t 20", "QOSGrpCPURunMinutesLimit", "never_starts", "QOS booked allows 10 CPU-minutes"),
    "group": ("-A chem -n4", "AssocGrpCpuLimit", "waiting", "account chem allows 6 CPUs in all, with 4 in use"),
    "over_group": ("-A chem -n7", "AssocGrpCpuLimit", "never_starts", "7 CPUs, and account chem allows 6 CPUs"),
    "lab": ("-A lab", "AssocMaxJobsLimit", "waiting", "account lab allows 1 running job in all, with 1 in use"),
    "nodes": ("-N5", "PartitionNodeLimit", "never_starts", "it asks for 5 nodes, and partition cpu has 4"),
    "time": ("-p short -t 20", "PartitionTimeLimit", "never_starts", "20m, and partition short allows 10m"),
    "held_and_slow": ("-H -p short -t 20", "JobHeldUser", "never_starts", "partition short allows 10m"),
    "after_too_long": ("-d afterok:{time}", "Dependency", "never_starts", "waits for {time}, which will never start"),
    "held_after_failed": ("-H -d afterok:{failed}", "JobHeld", "never_starts", "{failed}, which failed with exit"),
    "held_but_exempt": ("-H -q exempt -p short -t 20", "JobHeldUser", "waiting", "held by its owner"),
    "held_but_fits_one": ("-H -p short,cpu -t 20", "JobHeldUser", "waiting", "held by its owner"),
    "closed": ("-p closed", "PartitionDown", "stuck", "its partition is closed. Use another partition"),
    "inactive": ("-H -p inactive", "PartitionInactive", "stuck", "its partition is closed"),
    "all_out": ("-p out -t 5", "Nodes required for job are DOWN", "waiting", "nodes that it needs are out of service"),
    "much_memory": ("-H", "BadConstraints", "never_starts", "no nodes match what it asks for"),
    "wide": ("-n40", "PartitionConfig", "never_starts", "and partition cpu has 4"),
    "lost_qos": ("-q withdrawn -t 5", "InvalidQOS", "never_starts", "it may not use its QOS"),
    "other_qos": ("-H -p for_small", "Job's QOS not", "never_starts", "its QOS may not use its partition"),
    "denied_qos": ("-H -p not_normal", "Job's QOS not", "never_starts", "its QOS may not use its partition"),
    "other_account": ("-H -p for_chem", "Job's account not", "never_starts", "its account may not use"),
    "too_few": ("-q large", "QOSMinCpuNotSatisfied", "never_starts", "1 CPU, and QOS large requires 2 CPUs"),
    "first": ("-p gpu --gres=gpu:2 -t 10 -q urgent", "Resources", "waiting", "first in line"),
    "second": ("-p gpu --gres=gpu:2 -t 10", "Priority", "waiting", "for the job before it, which leads on QOS"),
    "third": ("-p gpu --gres=gpu:2 -t 10 --nice=50", "Priority", "waiting", "about 3rd in line"),
    "no_licence": ("-L matlab", "Licenses", "waiting", "no licence that it needs is free"),
    "maintenance": ("-p spare -t 300", "ReqNodeNotAvail, Reserved for", "waiting", "it would run into maintenance"),
    "drained": ("-w n03", "ReqNodeNotAvail", "waiting", "nodes that it needs are out of service"),
    "reserved": ("--reservation=later -t 5", "Reservation", "waiting", "its reservation has not begun"),
    "throttled": ("--array=1-5%1", "JobArrayTaskLimit", "waiting", "as many of its tasks run as it allows"),
}
"""By name: a job's options, the start of Slurm's reason, and the kind and words of its finding."""


def put_obstacles_in_the_way(cluster, jobs):
    """Make the changes for which sbatch would have refused a job."""
    cluster.manage("modify account physics set QOS-=withdrawn")
    for command in (
        "update partitionname=inactive state=inactive",
        "update partitionname=for_small allowqos=small",
        "update partitionname=not_normal denyqos=normal",
        "update partitionname=for_chem allowaccounts=chem",
        "update job={much_memory} minmemorynode=9000",
    ):
        cluster.run("scontrol", *command.format(**jobs).split())
    for name in ("much_memory", "inactive", "other_qos", "denied_qos", "other_account"):
        # scontrol reports the obstacle as an error, and releases the job all the same.
        cluster.run("scontrol", "release", jobs[name], check=False)


@pytest.fixture(scope="module")
def cluster():
    with AccountingCluster(*SETTINGS) as cluster:
        run, user = cluster.run, cluster.run("id", "-un")
        cluster.manage("add qos narrow MaxTRESPerUser=cpu=2,gres/gpu=1")
        cluster.manage("add qos brief MaxWall=5 MaxTRESPerNode=cpu=3")
        cluster.manage("add qos booked GrpTRESRunMins=cpu=10")
        cluster.manage("add qos exempt Flags=PartitionTimeLimit")
        cluster.manage("add qos urgent Priority=10")
        cluster.manage("add qos large MinTRESPerJob=cpu=2")
        cluster.manage("add qos withdrawn GrpWall=0")
        cluster.manage("modify account physics set QOS+=narrow,brief,booked,exempt,urgent,large,withdrawn")
        cluster.manage("add account lab MaxJobs=1")
        cluster.manage(f"add user {user} Account=lab")
        cluster.wait_until(lambda: f"Account=lab UserName={user}" in run("scontrol", "show", "assoc_mgr"))
        run("scontrol", "update", "node=n03", "state=drain", "reason=test")
        window = ("create", "reservation", "starttime=now+2hours", "duration=120", f"users={user}")
        run("scontrol", *window, "nodes=n04", "flags=maint,ignore_jobs")
        run("scontrol", *window, "nodes=n03", "flags=ignore_jobs", "reservationname=later")
        jobs = cluster.jobs = {name: cluster.submit("sleep 900", *text.split()) for name, text in RUNNING.items()}
        for job in jobs.values():
            cluster.wait_for(job, "RUNNING")
        jobs["failed"] = cluster.submit("exit 3", "--hold")
        for name, (options, *_) in WAITING.items():
            jobs[name] = cluster.submit("sleep 900", *options.format(**jobs).split())
        run("scontrol", "hold", jobs["held_by_site"])
        put_obstacles_in_the_way(cluster, jobs)
        run("scontrol", "release", jobs["failed"])
        cluster.wait_until_recorded(jobs["failed"])
        cluster.wait_until_forgotten(jobs["failed"])
        yield cluster


def why(job):
    return orjson.loads(jobtop("why", job, "--format", "json").stdout)


def wait_for_reason(slurm, job, reason):
    slurm.wait_until(lambda: slurm.run("squeue", "-h", "-t", "PD", "-j", job, "-o", "%r").startswith(reason))


@pytest.mark.parametrize("name", WAITING)
def test_each_reason_is_explained(slurm, name):
    _, reason, kind, words = WAITING[name]
    wait_for_reason(slurm, slurm.jobs[name], reason)
    findings = {each["kind"]: each["finding"] for each in why(slurm.jobs[name])["findings"]}
    assert list(findings) == [kind], findings
    assert words.format(**slurm.jobs) in findings[kind]


def test_the_advised_time_limit_gets_a_job_in_before_maintenance(slurm):
    job = slurm.submit("true", "-p", "spare", "-t", "300")
    wait_for_reason(slurm, job, "ReqNodeNotAvail, Reserved for")
    [finding] = why(job)["findings"]
    slurm.run(*re.search("scontrol .*", finding["finding"])[0].split())
    slurm.wait_until(lambda: slurm.recorded(job, "State", "-X") == ["COMPLETED"])


@needs_root
def test_another_users_dependency_is_followed_too(slurm):
    held = slurm.submit("true", "--hold", user=NOBODY)
    after = slurm.submit("true", "-d", f"afterok:{held}", user=NOBODY)
    wait_for_reason(slurm, after, "Dependency")
    assert f"waits for {held}, which is held" in why(after)["findings"][0]["finding"]


async def test_the_users_own_jobs_are_explained_without_being_opened(slurm):
    wait_for_reason(slurm, slurm.jobs["many_cpus"], "QOSMaxJobsPerUserLimit")
    assert slurm.jobs["many_cpus"] in [row["job"] for row in exported("--view", "findings", "--filter", "kind:never*")]
    session = Session(Fleet(), [(None, open_source("slurm", SourceOptions()))])
    async with session.running(), JobLoader(session, None).running():
        third = f"job:{slurm.jobs['third']}"
        await eventually(lambda: "about 3rd in line" in str(values(session.fleet, "jobs", "note", third)))


async def test_each_look_up_costs_what_it_is_charged(slurm):
    job = slurm.jobs["second"]
    lookups = (commands.PARTITIONS, commands.RESERVATIONS, commands.CLUSTER_CONFIG, commands.QOS_FLAGS)
    for command in (*lookups, commands.limits("root"), commands.pending_jobs("gpu"), commands.priorities([job], "F")):
        before = slurm.requests_served()
        assert (await client.execute(command)).status == 0
        assert slurm.requests_served() - before <= command.requests, command.argv


def test_a_key_copies_the_command_that_releases_a_job_and_changes_nothing(slurm):
    job = slurm.jobs["held"]
    with Terminal(JOBTOP, "--job", job, size=(80, 24), env=slurm.env) as terminal:
        terminal.wait_for("held by its owner")
        terminal.type("c")
        terminal.wait_for(f"clipboard: scontrol release {job}")
        terminal.type("c")
        terminal.wait_for(f"clipboard: scancel {job}")
    assert slurm.state_of(job) == "PENDING"
