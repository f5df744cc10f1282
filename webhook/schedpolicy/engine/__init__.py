"""Scheduling decisions: events go in, decisions come out. Pure: no I/O and no clock.

`core.Engine` is the way in. docs/internals.md draws its cycle and explains its words.
"""
