"""The custom resources, written once, and the Kubernetes value types that every layer shares."""
