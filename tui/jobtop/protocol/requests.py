"""The event protocol, declared once. docs/protocol.md gives the meaning of each field."""

from msgspec import Struct

from jobtop.protocol.events import Id


class Watch(Struct, tag="watch", tag_field="type"):
    jobs: list[Id]


class Refresh(Struct, tag="refresh", tag_field="type"):
    pass


Request = Watch | Refresh
"""What a viewer may send to a server."""
