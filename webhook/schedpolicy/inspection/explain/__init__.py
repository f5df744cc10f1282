"""The facts that `schedpolicy explain` shows. Each topic's module has `gather`, which returns them as JSON."""
