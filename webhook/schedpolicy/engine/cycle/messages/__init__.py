"""Words for why pods wait. Nothing here decides where a pod goes, or when it is tried again.

`outcomes` puts each message together from the sentences of `nodes`, `gangs` and `queues`.
"""
