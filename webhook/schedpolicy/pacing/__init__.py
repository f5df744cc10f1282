"""Lets a long computation give way to other work."""
