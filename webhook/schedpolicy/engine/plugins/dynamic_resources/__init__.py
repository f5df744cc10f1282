"""Dynamic resource allocation: gives pods the devices that their ResourceClaims and extended resources ask for.

plugin         follows the cluster, and binds
checks         where a pod's claims let it go, and why not
holding        the devices that a pod holds while it is on a node, or room is kept for it
extended       extended resources that a DeviceClass serves
charges        what a pod's devices count toward its queue
writes         the patches that allocate, reserve and give back a claim
fits           the nodes on which some claims can be allocated, kept up to date
search         one allocation from the devices of one node
ledger         each claim's state, and which devices are taken
usage          what is left of counters and shared capacities
inventory      the pools, their taints, and which of their devices a selector passes
selectors      CEL, with `functions` for Kubernetes' own, and `selector_cost` to bound it
"""
