"""Which rank of a parallel job a process is, by the variables that its launcher set."""

from collections.abc import Mapping

# A launcher inside an allocation knows better than Slurm, which may have started only one helper on each node.
LAUNCHER_VARIABLES = ("OMPI_COMM_WORLD_RANK", "RANK", "PMI_RANK")
_MAX_RANK_DIGITS = 9


def find_rank(environment: Mapping[str, str], *, trusts_slurm: bool) -> int | None:
    """Return the rank in an environment. Slurm's is not always one: a batch script has a SLURM_PROCID too."""
    names = (*LAUNCHER_VARIABLES, "SLURM_PROCID") if trusts_slurm else LAUNCHER_VARIABLES
    for name in names:
        text = environment.get(name, "")
        if text.isdecimal() and len(text) <= _MAX_RANK_DIGITS:
            return int(text)
    return None
