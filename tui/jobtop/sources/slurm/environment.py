"""The environment that Slurm's commands run in, and the cluster that it chooses."""

import os
import re

_CHANGES_OUTPUT = re.compile(r"S(QUEUE|INFO|STAT|ACCT|DIAG|CONTROL|PRIO)_.*|SLURM_(CLUSTERS|DEBUG_FLAGS|JSON|YAML)")


def _named_clusters() -> list[str]:
    return os.environ.get("SLURM_CLUSTERS", "").replace(",", " ").split()


def chosen_cluster() -> str | None:
    """Return the first cluster that `SLURM_CLUSTERS` names, or None for this machine's own.

    Only one is read, because clusters number their jobs independently.
    """
    return next((name for name in _named_clusters() if name.lower() != "all"), None)


def cluster_note() -> str | None:
    """Return a note on what is left out, if the user's own squeue would show more than one cluster."""
    chosen = chosen_cluster()
    if set(_named_clusters()) <= {chosen}:
        return None
    return f"of SLURM_CLUSTERS, only {chosen or 'the local cluster'} is shown"


def command_environment(*, local: bool = False, time_mark: str = "") -> dict[str, str]:
    """Return the user's environment, without the variables that would filter or reformat Slurm's output.

    With `local`, commands address this machine's own cluster, whichever `SLURM_CLUSTERS` names. `time_mark` is
    printed after each time.
    """
    kept = {name: value for name, value in os.environ.items() if not _CHANGES_OUTPUT.fullmatch(name)}
    if not local and (cluster := chosen_cluster()):
        kept["SLURM_CLUSTERS"] = cluster
    return kept | {"SLURM_TIME_FORMAT": f"%s{time_mark}", "SLURM_BITSTR_LEN": "0"}
