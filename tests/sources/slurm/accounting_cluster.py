"""A real Slurm with accounting: slurmdbd on loopback, and a MariaDB that has only a socket.

The accounts are `physics`, the default, and `chem`, which may use 6 CPUs in all. The QOS `small` allows each user 2
running jobs, 4 CPUs and 1 GPU, and each job 60 minutes. Whoever runs the tests may submit, and so may `nobody`.
"""

import getpass
import os
import pwd
from contextlib import contextmanager

from tests.servers import installed
from tests.sources.slurm.cluster import NOBODY, SlurmCluster

_JOBS, _STEPS = "slurm_acct_db.demo_job_table", "slurm_acct_db.demo_step_table"
_PLACEHOLDER_NAME = "allocation"
"""What slurmdbd calls a job of which it has had a step, but not yet the start."""
_SETTINGS = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={port}
AccountingStoragePass={folder}/munge.sock
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:a100
AccountingStoreFlags=job_comment,job_script
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightFairshare=10000
PriorityWeightJobSize=500
PriorityWeightQOS=2000
"""
_DATABASE_DAEMON = """\
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdPort={port}
SlurmUser={user}
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser={user}
"""


class AccountingCluster(SlurmCluster):
    def start(self):
        super().start()
        try:
            # The database learns of gres/gpu from the controller, which misses changes made before it has registered.
            self.wait_until(lambda: int(self.run("sacctmgr", "-nP", "show", "cluster", "format=ControlPort") or 0))
            self.manage("modify qos small set MaxTRESPerUser=cpu=4,gres/gpu=1")
        except BaseException:
            self._end_daemons()
            raise
        return self

    def manage(self, words):
        self.run("sacctmgr", "-i", *words.split())

    def recorded(self, job_id, fields="State", *options):
        """Return the lines that sacct has for a job, whose records arrive a few seconds late."""
        return self.run("sacct", "-nP", "-j", job_id, "-o", fields, *options).splitlines()

    def wait_until_recorded(self, job_id, **options):
        """Wait until the database has the end of a job and of all its steps, and its start, which may come last."""

        def is_recorded():
            words = {word for line in self.recorded(job_id, "State,JobName") for word in line.split("|")}
            return words and words.isdisjoint(("PENDING", "RUNNING", "REQUEUED", _PLACEHOLDER_NAME))

        self.wait_until(is_recorded, **options)

    def wait_until_forgotten(self, job_id):
        """Wait until the controller lists nothing of a job, which takes `MinJobAge` and more."""
        self.wait_until(lambda: job_id not in self.run("squeue", "-h", "-t", "all", "-o", "%F %i").split())

    def sql(self, statements):
        socket = f"--socket={self.folder}/db.sock"
        client = ("mariadb", "--no-defaults", socket, "-N", "-u", getpass.getuser())
        return self.run(*client, "-e", statements, check=statements != "select 1")

    def move_back(self, job_id, seconds, columns=("time_submit", "time_eligible", "time_start", "time_end")):
        """Rewrite the database so that a job, or all of an array, ran earlier. Without `time_end`, it ran longer."""
        which = f"id_job = {job_id} or id_array_job = {job_id}"
        shifts = {column: f"{column} = {column} - {seconds}" for column in columns}
        of_steps = ", ".join(shifts[column] for column in columns if column in ("time_start", "time_end"))
        self.sql(
            f"update {_JOBS} set {', '.join(shifts.values())} where {which};"
            f"update {_STEPS} set {of_steps} where job_db_inx in (select job_db_inx from {_JOBS} where {which})"
        )

    def copy_recorded(self, job_id, count, first_id=1_000_000):
        """Add copies of a finished job and its steps to the database, under new ids."""

        def select(table, changes):
            names = [line.split()[0] for line in self.sql(f"show columns from {table}").splitlines()]
            return ", ".join(changes.get(name, f"`{name}`") for name in names)

        numbers = f"slurm_acct_db.seq_{first_id}_to_{first_id + count - 1}"
        original = f"(select job_db_inx from {_JOBS} where id_job = {job_id})"
        jobs, steps = select(_JOBS, {"job_db_inx": "seq", "id_job": "seq"}), select(_STEPS, {"job_db_inx": "seq"})
        self.sql(
            f"insert into {_STEPS} select {steps} from {_STEPS}, {numbers} where job_db_inx = {original};"
            f"insert into {_JOBS} select {jobs} from {_JOBS}, {numbers} where id_job = {job_id}"
        )

    @contextmanager
    def as_placeholder(self, job_id):
        """Make a job's row what slurmdbd has before its start arrives. The real one lasts too briefly to test with."""
        which = f"where id_job = {job_id}"
        name, partition = self.sql(f"select job_name, `partition` from {_JOBS} {which}").split("\t")
        self.sql(f"update {_JOBS} set job_name = '{_PLACEHOLDER_NAME}', `partition` = '' {which}")
        try:
            yield
        finally:
            self.sql(f"update {_JOBS} set job_name = '{name}', `partition` = '{partition}' {which}")

    @contextmanager
    def without_slurmdbd(self):
        self._stop_slurmdbd()
        try:
            yield
        finally:
            self._start_slurmdbd()

    @contextmanager
    def with_slurmdbd_settings(self, *settings):
        self._stop_slurmdbd()
        self._start_slurmdbd(*settings)
        try:
            yield
        finally:
            self._stop_slurmdbd()
            self._start_slurmdbd()

    def _before_controller(self):
        programs = {name: installed(name) for name in ("mariadb-install-db", "mariadbd", "slurmdbd")}
        folder, user = self.folder, getpass.getuser()
        self._port = self._reserve_port()
        with (folder / "slurm.conf").open("a") as config:
            config.write(_SETTINGS.format(port=self._port, folder=folder))
        # A server that starts deletes the temporary tables in its tmpdir, even another server's.
        options = ["--no-defaults", f"--datadir={folder}/db", f"--tmpdir={folder}", "--innodb-log-file-size=16M"]
        options += ["--innodb-flush-log-at-trx-commit=0", *(["--user=root"] if os.getuid() == 0 else [])]
        setup = ("--skip-test-db", "--skip-name-resolve", f"--auth-root-socket-user={user}")
        self.run(programs["mariadb-install-db"], *options, *setup)
        self._spawn("mariadbd", programs["mariadbd"], *options, "--skip-networking", f"--socket={folder}/db.sock")
        self.wait_until(lambda: self.sql("select 1") == "1")
        self._start_slurmdbd()
        self.manage("add cluster demo")
        self.manage("add qos small Priority=10 MaxJobsPerUser=2 MaxWall=60")
        self.manage("add account physics Fairshare=3 QOS=normal,small DefaultQOS=normal")
        self.manage("add account chem Fairshare=1 QOS=normal,small DefaultQOS=normal GrpTRES=cpu=6")
        users = ",".join({user, pwd.getpwuid(NOBODY).pw_name})
        self.manage(f"add user {users} Account=physics,chem DefaultAccount=physics")

    def _start_slurmdbd(self, *settings):
        config = self.folder / "slurmdbd.conf"
        config.touch(0o600)
        text = _DATABASE_DAEMON.format(folder=self.folder, port=self._port, user=getpass.getuser())
        config.write_text(text + "".join(f"{line}\n" for line in settings))
        self._spawn("slurmdbd", installed("slurmdbd"), "-D", MYSQL_UNIX_PORT=f"{self.folder}/db.sock")
        self.wait_until(lambda: "cpu" in self.run("sacctmgr", "-nP", "show", "tres", check=False))

    def _stop_slurmdbd(self):
        self._daemons["slurmdbd"].kill()
        self._daemons["slurmdbd"].wait()
