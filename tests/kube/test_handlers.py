from schedpolicy.kube.handlers import ByKey, ObjectKey, Objects


class Faulty(Objects):
    failing = True

    def __call__(self, key, found):
        assert not (self.failing and (found is None or found["bad"]))
        super().__call__(key, found)


def test_a_change_on_which_the_handler_raises_is_tried_again_unless_a_later_one_has_come(caplog):
    sink = ByKey(handler := Faulty())
    for change, name, bad in [
        ("ADDED", "retried", True),
        ("ADDED", "repaired", True),
        ("MODIFIED", "repaired", False),
        ("ADDED", "deleted", False),
        ("DELETED", "deleted", False),
    ]:
        sink.deliver(change, {"metadata": {"name": name}, "bad": bad})
    sink.current(0)
    assert set(handler.objects) == {ObjectKey("", "repaired"), ObjectKey("", "deleted")}
    handler.failing = False
    sink.current(0)
    assert {key.name: found["bad"] for key, found in handler.objects.items()} == {"retried": True, "repaired": False}
    assert len(caplog.records) == 3
