"""The Kubernetes value types and the names that every layer shares: selectors, taints, quantities and times."""
