"""Shortens Kubernetes' messages so that the cause comes first. One in an unknown form stays as it is."""

import re
from functools import lru_cache

MAX_MESSAGE_CHARS = 1000

_BOILERPLATE = re.compile(
    r"^Error creating: "
    r"|^[Cc]reate \S+ \S+ (for Pod \S+ )?in StatefulSet \S+ failed error: "
    r'|\b\w+ "[^"]*" is forbidden: '
    r"|rpc error: code = \w+ desc = "
    r"|^Failed to create pod sandbox: "
    r'|failed to setup network for sandbox "\w+": '
)
_QUOTA = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")
_NO_NODE = re.compile(r"0/(\d+) nodes are available: (.+?)\.(?: |$)")
_NODE_COUNT = re.compile(r"(?:^|, )(\d{1,9}) (?:node\(s\) )?(.+?)(?=, \d+ |$)")
_VOLUME = re.compile(r'\w+Volume\.\w+ failed for volume "([^"]+)" ?: (.+)')
_PULL_STEP = re.compile(
    r'(?:Back-off pulling image|[Ff]ailed to (?:pull(?: and unpack)? image|resolve reference)) "([^"]+)"(?:: |$)'
    r"|ErrImagePull: "
)


@lru_cache(maxsize=1024)
def shorten(code: str | None, message: str | None) -> str | None:
    """Return `code: message` with the gist of the message, or whichever of them there is."""
    return ": ".join(filter(None, (code, message and gist(message)))) or None


def gist(message: str) -> str:
    """Return a message on one line, without the words that say nothing of the cause."""
    text = " ".join(message[:MAX_MESSAGE_CHARS].split()).removeprefix("(combined from similar events): ")
    text = _BOILERPLATE.sub("", text)
    if found := _QUOTA.match(text):
        return _describe_quota(*found.groups())
    if found := _NO_NODE.match(text):
        return _describe_nodes(*found.groups())
    if found := _VOLUME.match(text):
        return f"{found[2]} (volume {found[1]})"
    if found := _PULL_STEP.match(text):
        return _describe_pull(found[1], _PULL_STEP.sub("", text))
    return text


def _describe_quota(name: str, *lists: str) -> str:
    requested, used, limited = map(_parse_pairs, lists)
    needs = (
        f"{resource} {amount} with {used.get(resource, '?')} of {limited.get(resource, '?')} used"
        for resource, amount in requested.items()
    )
    return f"exceeded quota {name}: needs {', '.join(needs)}"


def _parse_pairs(text: str) -> dict[str, str]:
    """Parse a list such as `cpu=1,memory=2Gi`."""
    pairs = (pair.partition("=") for pair in text.split(","))
    return {name: value for name, _, value in pairs}


def _describe_nodes(total: str, causes: str) -> str:
    counts = [(cause, int(count)) for count, cause in _NODE_COUNT.findall(causes)]
    if not counts or not causes[0].isdecimal():
        return causes
    # A node that only lacks room has passed the checks of taints and selectors, so it came closest.
    counts.sort(key=lambda each: (not each[0].startswith("Insufficient"), -each[1]))
    (first, first_count), *others = counts
    return ", ".join([f"{first} ({first_count} of {total} nodes)", *(f"{cause} ({count})" for cause, count in others)])


def _describe_pull(image: str | None, error: str) -> str:
    # The runtime gives the image's full name, with its registry and tag.
    if not image or image in error.partition(" ")[0]:
        return error
    return f"{image}: {error}" if error else image
