"""`--log-file`."""

import logging
import os
import sys
from functools import partial
from importlib.metadata import version
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from jobtop.cli.messages import log
from jobtop.views.text import visible

MAX_LOG_BYTES = 10 * 2**20


class _PrivateLog(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", opener=partial(os.open, mode=0o600))

    def format(self, record: logging.LogRecord) -> str:
        record.msg, record.args = visible(record.getMessage()), None
        return "\n".join(map(visible, super().format(record).split("\n")))


def start_log(path: Path, command: str | None) -> None:
    handler = _PrivateLog(path, maxBytes=MAX_LOG_BYTES, backupCount=1)
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(message)s"))
    # A full disk would otherwise put a traceback on the dashboard.
    logging.raiseExceptions = False
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    versions = f"jobtop {version('jobtop')}, Textual {version('textual')}, Python {sys.version.split()[0]}"
    log.info("%s started: %s, TERM=%s", command, versions, os.environ.get("TERM"))
