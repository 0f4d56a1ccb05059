"""What do two ways of joining strings cost? With no PMU, run `tally count python3 counters.py`."""

import tally

words = [str(number) for number in range(5_000)]

with tally.region("concatenate"), tally.Counters("instructions", "task-clock") as counters:
    text = ""
    for word in words:
        text += word
print(f"concatenate\n{counters}")

with tally.region("join"), counters:
    text = "".join(words)
print(f"join\n{counters}")
