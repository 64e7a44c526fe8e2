"""The child process that runs a map. It is run as a script, and imports nothing of jobtop's so as to start quickly.

jq holds Python's lock while it runs and cannot be interrupted, so in jobtop's own process a program that never ends
would freeze everything.

It reads pickles from standard input: the program, and then any number of `(seconds, messages)`. To each of those it
replies with the length of a pickle, and that pickle: a `Reply`. If the messages take more CPU time
than that, the kernel ends the process with SIGPROF, so it cannot spin on after jobtop has gone.
"""

import pickle
import resource
import signal
import struct
import sys
from contextlib import suppress
from typing import Any

MAX_MEMORY_BYTES = 2 * 2**30
MAX_OUTPUT_CHARS = 64 * 2**20
"""For one message."""
LENGTH = struct.Struct("!Q")

Reply = tuple[list[str], dict[int, str]]
"""What the program gave for each message, as a JSON array; and by a message's index, the error that it stopped at."""


def main() -> None:
    """Answer requests until standard input ends."""
    import jq

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # A lower limit is set already.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    # As text, a number keeps all its digits, while the jq package would round it to a float. Two line ends, because a
    # backslash continues a comment.
    program = jq.compile(pickle.load(requests) + "\n\n| tojson")
    while True:
        seconds, messages = pickle.load(requests)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        reply = pickle.dumps(_run(program, messages))
        replies.write(LENGTH.pack(len(reply)) + reply)
        replies.flush()


def _run(program: Any, messages: list[bytes]) -> Reply:
    arrays, problems = [], {}
    for index, message in enumerate(messages):
        events: list[str] = []
        size = 0
        try:
            for output in program.input_text(message.decode()):
                if (size := size + len(output)) > MAX_OUTPUT_CHARS:
                    events.clear()
                    raise ValueError(f"it gave more than the limit of {MAX_OUTPUT_CHARS // 2**20} MiB for one message")
                if output[0] != "[":
                    events.append(output)
                elif output != "[]":
                    # An array is several events, as it is in a frame.
                    events.append(output[1:-1])
        except UnicodeDecodeError:
            problems[index] = "parse error: not UTF-8"
        except ValueError as error:
            problems[index] = str(error)
        arrays.append(f"[{','.join(events)}]")
    return arrays, problems


if __name__ == "__main__":
    with suppress(EOFError):
        main()
