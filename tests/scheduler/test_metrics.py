from schedpolicy.scheduler.metrics import Snapshot, SnapshotCollector
from schedpolicy.scheduler.views import StoredQueue


def test_an_unreadable_quantity_hides_no_other_figure():
    queues = {
        "broken": StoredQueue({}, {"max": {"cpu": "lots", "memory": "1Ki"}}),
        "borrower": StoredQueue({"borrowed": {"cpu": "250m", "tenant.example/x": "1"}}, {}),
    }
    families = SnapshotCollector(lambda: Snapshot((), queues, {}), dict).collect()
    found = {(s.name.rpartition("_")[2], *s.labels.values()): s.value for f in families for s in f.samples if s.value}
    assert found == {("leader",): 1, ("max", "broken", "memory"): 1024, ("borrowed", "borrower", "cpu"): 0.25}
