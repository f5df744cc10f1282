"""Who can reach which nodes, for `prove` and `explain`: the analysis of `policy.isolation`, over a whole cluster."""
