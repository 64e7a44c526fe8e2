"""The base class of sources that read JSON messages, which are protocol events or go through a map."""

from abc import abstractmethod

from jobtop.sources.base import Batches, Source


class MessageSource(Source):
    """A source of JSON messages: a websocket, a command, a pipe or a file."""

    accepts_map = True

    def read(self) -> Batches:
        if self.options.map is None:
            return self.read_events()
        from jobtop.sources.mapping.pipeline import map_messages

        return map_messages(self.options.map, self.read_messages())

    @abstractmethod
    def read_events(self) -> Batches:
        """Like `read`, for messages that are protocol events."""

    @abstractmethod
    def read_messages(self) -> Batches:
        """Like `read`, but each item is one message as bytes, or an `Unreadable`. No message is blank."""
