"""The base class of sources that read JSON messages, which are protocol events or go through a map."""

from abc import abstractmethod

from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.repeats import RepeatFilter


class MessageSource(Source):
    """A source of JSON messages: a websocket, a command, a pipe or a file."""

    accepts_map = True
    always_drops_repeats = False
    """Whether events that an earlier connection brought are dropped even without a map."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self._repeats = RepeatFilter()

    def read(self) -> Batches:
        if (program := self.options.map) is None:
            batches = self.read_events()
        else:
            from jobtop.sources.mapping.pipeline import map_messages

            batches = map_messages(program, self.read_messages())
        if self.is_read_once or not (program or self.always_drops_repeats):
            return batches
        return self._repeats.without_repeats(batches)

    @abstractmethod
    def read_events(self) -> Batches:
        """Like `read`, for messages that are protocol events."""

    @abstractmethod
    def read_messages(self) -> Batches:
        """Like `read`, but each item is one message as bytes, or an `Unreadable`. No message is blank."""
