"""`--log-file`: where jobtop's own diagnostics are written."""

import logging
import os
import sys
from functools import partial
from importlib.metadata import version
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from jobtop.cli.output import logger
from jobtop.text.sanitize import sanitize

MAX_LOG_FILE_BYTES = 10 * 2**20


class _PrivateFileHandler(RotatingFileHandler):
    """Writes a file that only its owner can read, with control codes made harmless."""

    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", opener=partial(os.open, mode=0o600))

    def format(self, record: logging.LogRecord) -> str:
        record.msg, record.args = sanitize(record.getMessage()), None
        return "\n".join(map(sanitize, super().format(record).split("\n")))


def open_log_file(path: Path | str) -> logging.Logger:
    """Append the logger's records to a file, and return the logger. May raise OSError."""
    handler = _PrivateFileHandler(path, maxBytes=MAX_LOG_FILE_BYTES, backupCount=1)
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(message)s"))
    # A full disk would otherwise put a traceback on the dashboard.
    logging.raiseExceptions = False
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    return logger


def start_log_file(path: Path, command: str | None) -> None:
    """Open the file, and log the versions in use. May raise OSError."""
    open_log_file(path)
    versions = f"jobtop {version('jobtop')}, Textual {version('textual')}, Python {sys.version.split()[0]}"
    logger.info("%s started: %s, TERM=%s", command, versions, os.environ.get("TERM"))
