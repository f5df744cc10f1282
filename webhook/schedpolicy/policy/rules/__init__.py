"""The rules of a policy, a file each. Rules that differ only in the field that they read share one."""
