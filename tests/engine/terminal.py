"""Talks to a running program, over pipes or a terminal."""

import contextlib
import os
import re
import select
import time

from support import start


class Dialogue:
    def __init__(self, reading, writing):
        self.reading, self.writing = reading, writing
        self.heard = ""
        self.position = 0

    def say(self, text):
        os.write(self.writing, text.encode())

    def wait_for(self, pattern, seconds=20):
        """The next match of a regular expression in the program's output."""
        deadline = time.monotonic() + seconds
        while not (match := re.compile(pattern).search(self.heard, self.position)):
            ready = select.select([self.reading], [], [], max(0, deadline - time.monotonic()))[0]
            more = os.read(self.reading, 4096) if ready else b""
            assert more, f"waited in vain for {pattern!r} in {self.heard!r}"
            self.heard += more.decode(errors="replace")
        self.position = match.end()
        return match


@contextlib.contextmanager
def interactive_shell(*prefix):
    """Yields a Dialogue with `PREFIX bash -i` on a terminal of its own. The prompt is "shell> "."""
    ours, theirs = os.openpty()
    shell = ("setsid", "--wait", "--ctty", *prefix, "bash", "--norc", "--noediting", "-i")
    environment = {"PS1": "shell> ", "TERM": "dumb", "HISTFILE": ""}
    with start(*shell, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        try:
            dialogue = Dialogue(ours, ours)
            dialogue.wait_for("shell> ")
            yield dialogue
            dialogue.say("exit 0\n")
            assert process.wait(20) == 0
        finally:
            # The hang-up ends whatever still runs in the shell's session.
            os.close(ours)
            os.close(theirs)
