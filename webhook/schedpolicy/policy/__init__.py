"""What policies mean. Pure: no I/O and no clock."""
