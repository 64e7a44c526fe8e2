"""The few settings of a cluster that change what the output of Slurm's commands means."""

import re
from typing import NamedTuple

_SETTING = re.compile(r"^(\w+) += (.*)$", re.MULTILINE)


class SiteConfig(NamedTuple):
    """What matters of a cluster's configuration.

    The defaults are for one that could not be read, and neither rule anything out nor call for a look-up.
    """

    cluster_name: str | None = None
    version: tuple[int, ...] = ()
    may_count_file_cache: bool = True
    """Whether a step's memory may be its cgroup's `memory.current`."""
    may_have_step_manager: bool = True
    """Whether a job may keep its steps on its first node, where squeue does not look."""
    enforces_limits: bool = False
    hides_jobs: bool = False
    """Whether users see only their own jobs."""
    has_priority_factors: bool = False
    """Whether sprio works."""

    @property
    def counts_every_gpu(self) -> bool:
        """Whether a step's GPU figures cover all its GPUs on a node. In the first releases that had them, only one."""
        return not (23, 2) <= self.version < (24, 5, 1)


def parse_config(output: str) -> SiteConfig:
    """Parse the output of `scontrol show config`."""
    settings = {name: value.strip().lower() for name, value in _SETTING.findall(output)}
    version = tuple(map(int, re.findall(r"[0-9]{1,4}", settings.get("SLURM_VERSION", ""))))
    if not version:
        return SiteConfig()
    return SiteConfig(
        cluster_name=settings.get("ClusterName"),
        version=version,
        may_count_file_cache=version >= (23, 11)
        and "cgroup" in settings.get("JobAcctGatherType", "")
        and settings.get("CgroupPlugin") != "cgroup/v1"
        and "no_file_cache" not in settings.get("JobAcctGatherParams", ""),
        may_have_step_manager=version >= (24, 5),
        enforces_limits=any(word in settings.get("AccountingStorageEnforce", "") for word in ("limits", "safe")),
        hides_jobs="jobs" in settings.get("PrivateData", ""),
        has_priority_factors="multifactor" in settings.get("PriorityType", ""),
    )
