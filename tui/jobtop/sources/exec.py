"""The source for `exec:COMMAND`: a command that prints JSON messages."""

import re
import shlex
import shutil
from contextlib import aclosing
from os.path import basename, expanduser

from jobtop.errors import BadAddress, SourceError
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches, SourceOptions
from jobtop.sources.child import Child
from jobtop.sources.files.json_lines import MessageJoiner, parse_messages
from jobtop.sources.files.lines import LineSplitter
from jobtop.sources.messages import MessageSource

_READ_BYTES = 2**18


class ExecSource(MessageSource):
    """Runs a command without a shell, and reads its output. Exit status 0 is a normal close."""

    closed_reason = "the command ended"
    always_drops_repeats = True

    def __init__(self, address: str, options: SourceOptions) -> None:
        self._argv = _split_command(address.partition(":")[2])
        # Without the arguments, which may hold a secret.
        super().__init__(f"exec:{basename(self._argv[0])}", options)  # noqa: PTH119

    def check(self) -> None:
        if shutil.which(self._argv[0]) is None:
            raise SourceError(f"no such program, or it is not executable: {self._argv[0]}")

    async def read_events(self) -> Batches:
        async with aclosing(self.read_messages()) as batches:
            async for messages in batches:
                yield parse_messages(messages)

    async def read_messages(self) -> Batches:
        self.check()
        try:
            child = Child(self._argv)
        except OSError as error:
            raise SourceError(f"cannot run {self._argv[0]}: {error.strerror}") from None
        splitter, joiner = LineSplitter(), MessageJoiner()
        async with child:
            yield Batch()
            while block := await child.stdout.read(_READ_BYTES):
                yield joiner.feed(splitter.feed(block))
            yield joiner.feed(splitter.finish())
            yield joiner.finish()
            if await child.wait() != 0:
                raise SourceError(f"the command {child.describe_end()}")


def _split_command(text: str) -> list[str]:
    """Split a command into words as a shell would, or raise `BadAddress`."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadAddress(f"bad command after exec: ({str(error).lower()})") from None
    if not words or not words[0]:
        raise BadAddress("expected a command, such as 'exec:tail -F events.jsonl'")
    if re.match(r"\w+=", words[0]):
        # The first word names the source, and this one may be a secret.
        raise BadAddress("exec: runs no shell; set the variable before jobtop, and the command inherits it")
    return [expanduser(word) if word.startswith("~/") else word for word in words]  # noqa: PTH111
