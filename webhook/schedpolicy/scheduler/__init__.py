"""Connects the engine to the API server and to extenders."""
