"""A simulated job array that ended before the demo opened, in which some tasks failed."""

from collections.abc import Iterator

from jobtop.protocol.events import Job, ResourcesUsed, replace
from jobtop.sources.demo.workload import GIB, GPU_TYPE, account_of, log_path

_USER = "vision"
_BATCH_SIZES = (32, 64, 128, 256)
_LEARNING_RATES = (0.01, 0.001, 0.0001)
_TIME_LIMIT_S = 1800
_AGE_S = 3 * 3600
_CPUS = 4
_GPU_MEMORY_ERROR = """\
Traceback (most recent call last):
  File "train.py", line 88, in <module>
    loss.backward()
RuntimeError: CUDA out of memory. Tried to allocate 9.50 GiB"""


class Sweep:
    """One task for each batch size and learning rate. The largest batches do not fit, and the slowest times out."""

    def __init__(self, job_id: str, now: float) -> None:
        self._id = job_id
        self._started = now - _AGE_S
        settings = [(batch_size, rate) for rate in _LEARNING_RATES for batch_size in _BATCH_SIZES]
        self._tasks = [self._task(f"{job_id}_{index}", *each) for index, each in enumerate(settings)]

    def events(self) -> Iterator[Job]:
        """Yield the array and then its tasks."""
        tasks = [task for task, _ in self._tasks]
        failed = sum(task.state == "failed" for task in tasks)
        yield replace(
            self._job(self._id),
            state="failed",
            cause="exit 1 and others",
            ended=self._started + _TIME_LIMIT_S,
            work_total=len(tasks),
            work_done=len(tasks) - failed,
            work_error=failed,
        )
        yield from tasks

    def log(self, task_id: str) -> str | None:
        """Return a task's log, or None if the id is not of this array."""
        return next((log for task, log in self._tasks if task.id == task_id), None)

    def _task(self, task_id: str, batch_size: int, rate: float) -> tuple[Job, str]:
        """Return a finished task and its log."""
        task = replace(
            self._job(task_id),
            parent=self._id,
            cpus=_CPUS,
            gpus=1,
            gpu_type=GPU_TYPE,
            memory_limit_bytes=32 * GIB,
            time_limit_s=_TIME_LIMIT_S,
            log_files=(log_path(_USER, task_id),),
        )
        elapsed_s = 600 + 19_200 // batch_size
        if batch_size == max(_BATCH_SIZES):
            elapsed_s, ending = 40, _GPU_MEMORY_ERROR
            task = replace(task, state="failed", exit="1")
        elif (batch_size, rate) == (min(_BATCH_SIZES), min(_LEARNING_RATES)):
            elapsed_s, ending = _TIME_LIMIT_S, "epoch 27 of 40"
            task = replace(task, state="failed", exit="SIGTERM", cause="timed out", exceeded="time")
        else:
            ending = "done"
            task = replace(task, state="completed", exit="0")
        used = ResourcesUsed(elapsed_s=elapsed_s, cpu_s=elapsed_s * _CPUS * 0.8, memory_bytes=11 * GIB)
        log = f"(simulated log)\nbatch size {batch_size}, learning rate {rate}\n{ending}\n"
        return replace(task, ended=self._started + elapsed_s, used=used), log

    def _job(self, job_id: str) -> Job:
        return Job(
            id=job_id,
            name="lr-sweep",
            user=_USER,
            account=account_of(_USER),
            queue="gpu",
            submitted=self._started,
            started=self._started,
        )
