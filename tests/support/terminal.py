"""Talks to a running program, over pipes or a terminal."""

import contextlib
import os
import re
import select
import termios
import time

from support.commands import start


def shown_on_terminal(*command, width=80, **options):
    """All that a successful command writes to a terminal of that width. Takes the options of `start`."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, width))
    with open(ours, "rb", buffering=0) as screen, start(*command, stdout=theirs, stderr=theirs, **options) as process:
        os.close(theirs)
        shown = b""
        # EIO says that the writer has gone. Linux looks for that after it has looked for text, so the first EIO can
        # overtake the last lines. The second cannot.
        for _ in range(2):
            with contextlib.suppress(OSError):
                while more := screen.read(4096):
                    shown += more
        assert process.wait(20) == 0, shown
    return shown.decode()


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
