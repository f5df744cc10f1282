"""What the reporting commands compute, from files or from a cluster that they only read."""
