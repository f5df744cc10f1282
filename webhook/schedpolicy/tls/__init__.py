"""Certificates: issuing, rotating and reloading."""
