"""Scheduling policies for shared Kubernetes clusters."""
