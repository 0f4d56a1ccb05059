"""Prints the five busiest functions of a saved profile: `python3 busiest.py run.tally`."""

import sys

import tally

profile = tally.load(sys.argv[1])
event, total = next(iter(profile.totals.items()))
for function in profile.functions[:5]:
    print(f"{function[event] / total:6.1%}  {function.name} ({function.image})")
