"""What `schedpolicy test` works out."""
