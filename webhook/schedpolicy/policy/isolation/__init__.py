"""Works out which nodes a tenant can get a pod onto.

The tenant has `admin` in its namespace. It chooses all of a pod, may create DaemonSets, update its pods, and create and
delete its own team policies. So only enforced SchedulingPolicies stop it. The answer for a node is one of three:

- a **route**, which has a witness: a manifest that was put through the real evaluator (`attempts`);
- **barred**, which rests on an argument that covers every pod (`barriers`, and `Attempt.obstacle`);
- **not known**, when there is neither. That is never taken for a proof.

Labels decide which policies bind a pod or a namespace, and there are endless labels. `search` covers them all with few
tries. `tenant` runs it over the pods of one namespace, and `future` over the namespaces that do not exist yet.
"""
