"""Translates other tools' configuration into policies and queues."""
