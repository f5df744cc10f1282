"""Writes the policies that fit what a cluster runs today."""
