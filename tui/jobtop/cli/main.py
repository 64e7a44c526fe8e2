"""The entry point: runs one command, and turns its errors into a message and an exit status.

At the top it imports only what Python has loaded already, because for `jobtop run` the import path must be put in
order first.
"""

import errno
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from logging import Logger
    from typing import NoReturn

_INTERRUPTED = 130
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


def main() -> "NoReturn":
    """Run the command that `sys.argv` names, and exit with its status."""
    # Imports make many objects and no garbage, and the model's records hold no cycles: collections find little.
    gc.set_threshold(100_000, 20, 100)
    _fill_closed_streams()
    words = sys.argv[1:]
    status = _invoke_run(words) if words[:1] == ["run"] else _invoke(words)
    _drop_unwritable_output()
    sys.exit(status)


def _invoke_run(words: list[str]) -> int:
    """Invoke `jobtop run`, whose command must run even if jobtop cannot."""
    _put_job_modules_last()
    from jobtop.runner.launch import InheritedState, execute_unmonitored

    inherited = InheritedState.capture()
    try:
        from jobtop.cli.forked import call_in_child
        from jobtop.runner.run import Run, RunOptions

        # The run may last for days in every rank of a job, and must not hold click for that long.
        status, fields = call_in_child(lambda: _parse_run_options(words))
        if fields is None:
            return int(status)
        options = RunOptions(*fields)
        return Run(options, inherited, _open_log_file(options.log_file)).run()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        execute_unmonitored(words[1:], inherited, error)
        raise


def _parse_run_options(words: list[str]) -> tuple[int, tuple[object, ...] | None]:
    """Return an exit status, and the fields of the `RunOptions` unless there is nothing to run."""
    accepted: list[tuple[object, ...]] = []
    status = _invoke(words, accepted)
    return status, tuple(accepted[0]) if accepted else None


def _open_log_file(path: str | None) -> "Logger | None":
    if path is None:
        return None
    from jobtop.cli.logfile import open_log_file

    return open_log_file(path)


def _invoke(words: list[str], context_object: object = None) -> int:
    """Run the command that `words` name, and return the exit status."""
    import click

    from jobtop.cli.command_loader import COMPLETION_VARIABLE, load_command
    from jobtop.cli.output import logger, print_message
    from jobtop.config.toml import ConfigError

    name, command, arguments = load_command(words)
    try:
        if instruction := os.environ.get(COMPLETION_VARIABLE):
            from jobtop.cli.completion import print_completions

            print_completions(instruction)
            raise click.exceptions.Exit
        with command.make_context(name, arguments, obj=context_object) as context:
            status = command.invoke(context) or 0
        sys.stdout.flush()
    except click.exceptions.Exit as end:
        status = end.exit_code
    except click.UsageError as error:
        print_message(f"{' '.join(error.format_message().split())} (see {name} --help)")
        status = 2
    except click.ClickException as error:
        print_message(error.format_message())
        status = 1
    except ConfigError as error:
        print_message(error)
        status = 2
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe because it needs no more.
        status = 0
    except Exception as error:
        # The commands explain the failures of their own files, so this one is standard output's.
        if not (isinstance(error, OSError) and error.errno in _WRITE_ERRORS and error.filename is None):
            logger.exception("crashed")
            raise
        print_message(f"cannot write the output: {error.strerror}")
        status = 1
    # A run that has been accepted is only about to start.
    if not context_object:
        logger.info("ended with status %d", status)
    return status


def _fill_closed_streams() -> None:
    """Put /dev/null in the place of a closed standard stream, or the next file to be opened would get its number.

    These are not inheritable, so the command of `jobtop run` finds them closed.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8", errors="replace"))  # noqa: PTH123, SIM115


def _drop_unwritable_output() -> None:
    """Flush the standard streams, and send to /dev/null what cannot be written.

    Otherwise Python would try once more at exit, print an error, and make the status 120.
    """
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _put_job_modules_last() -> None:
    """Keep a module in the job's PYTHONPATH or working folder from taking the place of one that jobtop needs.

    Those folders stay on the path, because on many clusters that is how jobtop or its dependencies are installed.
    """
    standard_folder = os.path.dirname(os.__file__)  # noqa: PTH120 (pathlib is not loaded yet)
    own_folder = os.path.normpath(os.path.join(__file__, "../../.."))  # noqa: PTH118
    # Python puts them ahead of the standard library.
    job_folders = sys.path[: sys.path.index(standard_folder)] if standard_folder in sys.path else []

    def rank(folder: str) -> int:
        if folder == standard_folder or folder.endswith("lib-dynload"):
            return 0
        if folder == own_folder:
            return 1
        # Where jobtop itself came from one of them, its dependencies are in the others.
        return 3 if folder in job_folders and own_folder not in job_folders else 2

    sys.path.sort(key=rank)
