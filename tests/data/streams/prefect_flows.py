"""Flows for a real Prefect server, which end in every way. The last runs until a line is read."""

import sys
from contextlib import suppress

from prefect import flow, tags, task
from prefect.cache_policies import INPUTS
from prefect.runtime import task_run
from prefect.states import Cancelled
from prefect.transactions import transaction


@task(cache_policy=INPUTS, persist_result=True)
def extract(day):
    return day


@task(retries=1, retry_delay_seconds=0.01)
def flaky():
    if task_run.run_count == 1:
        raise ConnectionError("the database is busy")


@task
def write():
    pass


@task
def check():
    raise ValueError("bad row 7")


@task
def skip():
    return Cancelled(message="not needed")


@task
def die():
    sys.exit(3)


@task
def wait():
    sys.stdin.readline()


@flow
def report():
    extract(2)


@flow
def etl():
    extract(1)
    extract(1)
    flaky()
    report()


@flow(retries=1)
def broken():
    with transaction():
        write()
        check()


@flow
def needless():
    return skip(return_state=True)


@flow
def crash():
    die()


@flow
def slow():
    wait()


with tags("prod", "eu"):
    etl()
broken(return_state=True)
needless(return_state=True)
with suppress(SystemExit):
    crash()
slow()
