"""`jobtop schema`: prints the JSON Schema of an event."""

import click
import orjson

from jobtop.cli.help import Command
from jobtop.protocol.schema import event_schema


@click.command(cls=Command)
def command() -> None:
    """Print the JSON Schema of an event, with each field's meaning and unit.

    \b
    Examples:
      # Save it, to check what your own producer sends
      jobtop schema > jobtop-event.schema.json
      # Which fields can a job have?
      jobtop schema | jq '."$defs".Job.properties | map_values(.description)'
    """
    click.echo(orjson.dumps(event_schema(), option=orjson.OPT_INDENT_2))
