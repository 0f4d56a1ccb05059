"""Counters, regions, probes and saved profiles from tally.

with tally.Counters("instructions", "task-clock") as counters:
    work()
print(counters["instructions"].value)
"""

from tally._native import ticks, ticks_per_second
from tally.counters import Count, Counters
from tally.markers import Probe, ProbeStats, read_probes, region
from tally.profiles import Event, Profile, ProfileError, Row, load

__all__ = [
    "Count",
    "Counters",
    "Event",
    "Probe",
    "ProbeStats",
    "Profile",
    "ProfileError",
    "Row",
    "load",
    "read_probes",
    "region",
    "ticks",
    "ticks_per_second",
]
