import sys
from pathlib import Path

import pytest

import schedpolicy.simulator
from schedpolicy.api.names import ARRIVE_SECONDS_ANNOTATION, PLACED_IN_ANNOTATION, RUN_SECONDS_ANNOTATION
from schedpolicy.engine.decisions import Bind
from schedpolicy.simulator import timed
from schedpolicy.simulator.summary import means
from tests.engine.world import World, node, pod

DOCS = Path(__file__).parents[2] / "docs"
NODE = node("n1", cpu=4) | {"apiVersion": "v1"}
HIGH = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}


def bare(name, cpu, arrives=None, runs=None, **fields):
    times = {ARRIVE_SECONDS_ANNOTATION: arrives, RUN_SECONDS_ANNOTATION: runs}
    annotations = {key: str(value) for key, value in times.items() if value is not None}
    return pod(name, cpu, annotations=annotations, restartPolicy="Never", **fields) | {"apiVersion": "v1"}


def job(name, cpu, arrives=0, runs=None, spec=None, **fields):
    template = bare(name, cpu, None, runs, **fields)
    metadata = {"name": name, "namespace": "main", "annotations": {ARRIVE_SECONDS_ANNOTATION: str(arrives)}}
    body = {"template": {"metadata": template["metadata"], "spec": template["spec"]}, **(spec or {})}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": body}


def queue(name, **spec):
    return {
        "apiVersion": "schedpolicy.dev/v1alpha1",
        "kind": "SchedulingQueue",
        "metadata": {"name": name},
        "spec": spec,
    }


@pytest.fixture
def simulate(cli):
    def run(*objects, code=0):
        ran = cli("simulate --timed - -o json", stdin=[NODE, HIGH, *objects])
        assert ran.code == code, ran.err
        return ran.err if code == 2 else ran.json

    return run


def times(report):
    fields = ("arrivedAt", "boundAt", "endedAt", "evictions")
    return {each["pod"].removeprefix("main/"): tuple(each[field] for field in fields) for each in report["pods"]}


def test_pods_arrive_run_and_end_in_the_order_of_the_files(simulate):
    report = simulate(bare("z", 4, runs=100), bare("a", 4, runs=50), bare("stays", 4, 20), bare("never", 4, 30))
    assert times(report) == {
        "z": (0, 0, 100, 0),
        "a": (0, 100, 150, 0),
        "stays": (20, 150, None, 0),
        "never": (30, None, None, 0),
    }
    assert [each["state"] for each in report["pods"]] == ["Ended", "Pending", "Running", "Ended"]
    assert [step["at"] for step in report["steps"] if step["decision"] == "bind"] == [0, 100, 150]
    root = report["summary"]["queues"]["root"]
    assert (root["starts"], root["pendingPods"], root["waits"]) == (3, 1, {"median": 100, "p99": 130, "longest": 130})
    assert root["resources"]["cpu"]["waiting"] == [[0, 4], [20, 8], [30, 12], [100, 8], [150, 4]]


def test_a_controllers_victim_starts_over_and_a_bare_one_is_gone(simulate):
    urgent = bare("urgent", 4, 40, 10, priorityClassName="high")
    report = simulate(queue("team"), queue("q", parent="team"), job("j", 3, 0, 100, queue="q"), bare("b", 1), urgent)
    assert times(report) == {"j-0": (0, 50, 150, 1), "b": (0, 0, 40, 1), "urgent": (40, 40, 50, 0)}
    team = report["summary"]["queues"]["team"]
    assert (team["evictions"], team["evictedAt"], team["waits"]["longest"]) == (1, [40], 0)
    cpu = team["resources"]["cpu"]
    assert (cpu["workLost"], cpu["mean"], cpu["use"]) == (120, 2.8, [[0, 3], [40, 0], [50, 3], [150, 0]])


@pytest.mark.parametrize(
    ("victims", "spec", "back"),
    [(1, {}, 110), (3, {}, 140), (8, {}, 700), (8, {"completionMode": "Indexed", "backoffLimitPerIndex": 1}, 110)],
)
def test_a_job_backs_off_for_each_evicted_pod(simulate, victims, spec, back):
    low = job("j", "500m", 0, 1000, {"parallelism": victims, "completions": victims} | spec)
    report = simulate(low, bare("urgent", 4, 100, 1, priorityClassName="high"))
    assert {times(report)[f"j-{index}"] for index in range(victims)} == {(0, back, back + 1000, 1)}


def test_a_success_ends_the_back_off_and_a_deadline_the_job(simulate):
    urgent = bare("urgent", 3, 100, 1, priorityClassName="high")
    found = times(simulate(job("j", 1, 0, 105, {"parallelism": 4}), urgent))
    assert sorted(found[f"j-{index}"][1] for index in range(4)) == [0, 105, 105, 105]
    found = times(simulate(job("j", 4, 0, 1000, {"activeDeadlineSeconds": 105}), urgent))
    assert found["j-0"] == (0, 0, 100, 1)


def test_a_jobs_later_completions(simulate):
    report = simulate(job("j", 1, 5, 10, {"parallelism": 2, "completions": 5}))
    assert [each[:3] for each in times(report).values()] == [(5, 5, 15)] * 2 + [(15, 15, 25)] * 2 + [(25, 25, 35)]


def test_a_pods_deadline_counts_from_its_start_and_a_jobs_from_its_arrival(simulate):
    report = simulate(
        bare("first", 4, runs=30, activeDeadlineSeconds=99),
        bare("cut", 4, runs=99, activeDeadlineSeconds=20),
        job("j", 4, 10, None, {"parallelism": 2, "completions": 9, "activeDeadlineSeconds": 60}),
    )
    assert times(report) == {
        "first": (0, 0, 30, 0),
        "cut": (0, 30, 50, 0),
        "j-0": (10, 50, 70, 0),
        "j-1": (10, None, 70, 0),
    }
    assert [each["reason"] for each in report["pods"]] == ["DeadlineExceeded", None, *["DeadlineExceeded"] * 2]


def test_a_pod_that_names_its_node_runs_from_its_arrival(simulate):
    report = simulate(bare("pinned", 4, 10, 20, nodeName="n1"), bare("later", 1, 15))
    assert times(report) == {"pinned": (10, 10, 30, 0), "later": (15, 30, None, 0)}


def test_the_engines_timers_fire(simulate):
    driver = bare("driver", 1, labels={"schedpolicy.dev/app": "spark"})
    groups = '[{"name": "executors", "minMember": 3, "minResource": {"cpu": "1"}}]'
    driver["metadata"]["annotations"]["yunikorn.apache.org/task-groups"] = groups
    assert times(simulate(driver, bare("other", 1, 1)))["other"] == (1, 300, None, 0)


def test_the_limit_on_time(simulate):
    report = simulate(job("j", 4, 0, 20_000_000, {"completions": 3}), code=1)
    assert report["summary"]["stopped"] == "time reached its limit of 366 days"
    assert times(report) == {"j-0": (0, 0, 20_000_000, 0), "j-1": (20_000_000, 20_000_000, None, 0)}


def test_the_limit_on_evictions(simulate, monkeypatch):
    monkeypatch.setattr(timed, "MAX_EVICTIONS", 2)
    urgent = [bare(f"u{n}", 4, 100 * n, 1, priorityClassName="high") for n in range(1, 5)]
    assert "main/j-0 reached the limit of 2 evictions" in simulate(job("j", 4), *urgent, code=1)["summary"]["stopped"]


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        (bare("p", 1, "-1"), "must be a whole number of seconds up to"),
        (job("p", 1, 0, "1h"), 'run-seconds"]: "1h" must be a whole number'),
        (bare("p", 1, None, "99999999"), "up to 31622400"),
        (bare("p", 1, activeDeadlineSeconds="5"), "spec.activeDeadlineSeconds: must be an integer"),
        (job("p", 1, spec={"activeDeadlineSeconds": 0}), "spec.activeDeadlineSeconds: must be a whole number"),
        (bare("p", 1, status={"startTime": "noon"}), "must be a time"),
        (job("p", 1, spec={"completions": 10**9}), "past its limit of 200,000 pods"),
    ],
)
def test_bad_times_name_their_place(simulate, workload, message):
    error = simulate(workload, code=2)
    assert message in error
    assert "<stdin>:" in error


def test_a_bindings_annotations_reach_the_pod_and_its_queue_is_not_inherited():
    world = World(NODE, pod("p", 1, owner="j"))
    [bind] = [each for each in world.engine.schedule(world.now) if isinstance(each, Bind)]
    world.carry_out(Bind(bind.pod, bind.node, {PLACED_IN_ANNOTATION: "a"}))
    assert world.get("p")["metadata"]["annotations"] == {PLACED_IN_ANNOTATION: "a"}
    assert world.get("p")["status"]["startTime"] == world.stamp()
    world.replace(world.key("p"))
    assert world.get("p")["metadata"]["annotations"] == {}


def test_means():
    assert means([(0, 2), (15, 4), (30, 9)], 30, 3) == [2, 3, 4]
    assert means([(0, 2)], 0, 2) == [2, 2]


def test_the_output_and_the_plot_in_the_docs(cli, tmp_path):
    ran = cli(f"simulate {DOCS / 'examples/day.yaml'} --plot day.svg")
    assert f"--timed docs/examples/day.yaml\n{ran.out}```" in (DOCS / "simulate.md").read_text()
    drawn = (tmp_path / "day.svg").read_text()
    assert all(f"<!-- {text} -->" in drawn for text in ("all queues", "nlp", "vision", "nvidia.com/gpu", "hours"))


@pytest.mark.parametrize(("file", "message"), [("a.gif", "must end in one of"), ("no/a.png", "there is no folder no")])
def test_a_plot_that_cannot_be_written_is_refused_at_once(cli, file, message):
    ran = cli(f"simulate absent.yaml --plot {file}")
    assert (ran.code, message in ran.err) == (2, True)


def test_a_plot_without_the_extra(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "schedpolicy.simulator.plot", raising=False)
    monkeypatch.delattr(schedpolicy.simulator, "plot", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    ran = cli("simulate - --plot a.png", stdin=[NODE, bare("p", 1)])
    assert (ran.code, ran.out, "pip install 'schedpolicy[plot]'" in ran.err) == (2, "", True)


def test_min_runtime_holds_a_preemptor_back_however_long(simulate):
    urgent = bare("urgent", 4, 10, 5, priorityClassName="high")
    assert times(simulate(queue("root", minRuntime="100h"), job("j", 4), urgent))["urgent"] == (10, 360_000, 360_005, 0)


def test_a_reservation_is_backfilled_by_deadline(simulate):
    found = times(
        simulate(
            queue("root", reserveAfter="5m"),
            bare("first", 1, 0, 1000, activeDeadlineSeconds=2000),
            bare("large", 4, 1, 100),
            bare("endless", 1, 400),
            bare("short", 1, 400, 50, activeDeadlineSeconds=60),
        )
    )
    assert [found[name][1] for name in ("short", "large", "endless")] == [400, 1000, 1100]


def test_a_reservation_that_lapses_for_ever_comes_to_rest(simulate):
    report = simulate(queue("root", reserveAfter="5m"), bare("endless", 1), bare("large", 4, 1), bare("small", 1, 400))
    assert times(report)["large"] == (1, None, None, 0)
    assert (times(report)["small"][1], report["summary"]["stopped"]) == (301 + 3600, None)
