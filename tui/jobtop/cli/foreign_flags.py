"""How to say in jobtop what a flag of squeue, sacct or kubectl says."""

import re
from collections.abc import Sequence
from itertools import pairwise

_USER = "{filter} user:<USER>"
_PARTITION = "{filter} partition:<PARTITION>"
_ACCOUNT = "{filter} account:<ACCOUNT>"
_NAMESPACE = "the source k8s:/<NAMESPACE>"
_ALL_NAMESPACES = "the source 'k8s:/*'"
_EQUIVALENTS = {
    "--me": "{filter} user:me",
    "-u": _USER,
    "--user": _USER,
    "-p": _PARTITION,
    "--partition": _PARTITION,
    "-n": f"{_NAMESPACE} for a namespace, or {{filter}} name:<NAME> for a job's name",
    "--namespace": _NAMESPACE,
    "-A": f"{_ALL_NAMESPACES} for all namespaces, or {_ACCOUNT} for an account",
    "--account": _ACCOUNT,
    "--all-namespaces": _ALL_NAMESPACES,
    "--context": "the source k8s:<CONTEXT>",
    "--kubeconfig": "KUBECONFIG=<FILE> jobtop k8s",
    "--view": "jobtop export --view <VIEW>",
}
"""The flag's own value takes the place of a word in angle brackets."""


def equivalent_of(flag: str, words: Sequence[str], *, has_filter: bool) -> str | None:
    """Return what to type in place of a flag among a command's words, if it is a known one.

    For a command with no `--filter`, it names the dashboard's.
    """
    if flag not in _EQUIVALENTS:
        return None
    value = _value_of(flag, words)
    text = _EQUIVALENTS[flag].format(filter="--filter" if has_filter else "jobtop --filter")
    return re.sub(r"<(\w+)>", lambda placeholder: value or placeholder[1], text)


def _value_of(flag: str, words: Sequence[str]) -> str | None:
    """Return the value in `-u ann`, `-uann` or `--user=ann`, if it can be pasted into a shell as it is."""
    for word, following in pairwise([*words, ""]):
        if word.startswith(flag):
            value = word.removeprefix(flag).removeprefix("=") or following
            return value if re.fullmatch(r"[\w./~][\w./@:,-]*", value) else None
    return None
