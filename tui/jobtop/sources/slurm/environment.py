"""The environment that Slurm's commands run in, and the cluster that it chooses."""

import os
import re

_CHANGES_OUTPUT = re.compile(r"S(QUEUE|INFO|STAT|ACCT|DIAG|CONTROL)_.*|SLURM_(CLUSTERS|DEBUG_FLAGS|JSON|YAML)")


def _named_clusters() -> list[str]:
    return os.environ.get("SLURM_CLUSTERS", "").replace(",", " ").split()


def chosen_cluster() -> str | None:
    """Return the first cluster that `SLURM_CLUSTERS` names, or None for this machine's own.

    Only one is read, because clusters number their jobs independently.
    """
    return next((name for name in _named_clusters() if name.lower() != "all"), None)


def cluster_note() -> str | None:
    """Say what is left out when the user's squeue shows more than one cluster."""
    chosen = chosen_cluster()
    if set(_named_clusters()) <= {chosen}:
        return None
    return f"of SLURM_CLUSTERS, only {chosen or 'the local cluster'} is shown"


def command_environment(*, local: bool = False) -> dict[str, str]:
    """Return the user's environment, without whatever would filter or reword an answer."""
    kept = {name: value for name, value in os.environ.items() if not _CHANGES_OUTPUT.fullmatch(name)}
    if not local and (cluster := chosen_cluster()):
        kept["SLURM_CLUSTERS"] = cluster
    return kept | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
