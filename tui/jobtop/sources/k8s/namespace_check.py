"""Tells a namespace that does not exist from an empty one. The server lists no pods for either."""

import asyncio
import shlex
import time
from math import inf

from jobtop.errors import SourceError
from jobtop.sources.k8s.apiserver.client import ApiClient

RECHECK_S = 4
TIMEOUT_S = 2


def address_of(context: str | None, namespace: str) -> str:
    """Return the address of a namespace, quoted for a shell."""
    return shlex.quote(f"k8s:{context or ''}/{namespace}")


class NamespaceCheck:
    """Looks a namespace up while nothing is in it, until it is found or the server refuses to say."""

    def __init__(self, api: ApiClient, context: str | None, namespace: str) -> None:
        self._api = api
        self._context = context
        self._namespace = namespace
        self._due_at = inf if namespace == "*" else -inf
        self.error: SourceError | None = None
        """Set while the namespace is known not to exist."""

    async def update(self, *, is_empty: bool) -> None:
        """Bring `error` up to date, with a request if one is due."""
        if not is_empty:
            self.error = None
        elif time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + RECHECK_S
            try:
                async with asyncio.timeout(TIMEOUT_S):
                    query = {"fieldSelector": f"metadata.name={self._namespace}"}
                    is_missing = not (await self._api.get_page("/api/v1/namespaces", query))["items"]
            except (SourceError, TimeoutError) as error:
                if not (isinstance(error, SourceError) and error.link == "forbidden"):
                    return
                is_missing = False
            if is_missing:
                advice = f"; for all of them use {address_of(self._context, '*')}" if self._namespace == "all" else ""
                self.error = SourceError(f"no namespace {self._namespace}{advice}")
            else:
                self.error, self._due_at = None, inf
