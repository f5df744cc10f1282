"""Background upkeep: policy status and certificates."""
