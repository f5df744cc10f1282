"""What the next pods of running workloads would break: no node to run on, a DaemonSet stranded, pods outranked."""
