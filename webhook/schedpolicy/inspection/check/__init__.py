"""The findings of `schedpolicy check`."""
