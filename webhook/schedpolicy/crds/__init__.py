"""The custom resources: their schemas, written once, and what is derived from them."""
