"""Scheduling decisions: events go in, decisions come out. Pure: no I/O and no clock."""
