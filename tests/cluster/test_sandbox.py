"""`schedpolicy sandbox`, as a new user meets it."""

import signal
import subprocess
import sys
from itertools import takewhile

import psutil
import pytest

from schedpolicy.sandbox.processes import environment
from tests.cluster.harness import VERSION, eventually

COMMAND = [sys.executable, "-m", "schedpolicy", "sandbox", f"--kubernetes-version={VERSION}", "--dir"]


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*flags):
        started.append(subprocess.Popen([*COMMAND, tmp_path / "a box", *flags], stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def survivors(processes):
    return [p for p in psutil.wait_procs(processes, 10)[1] if p.status() != psutil.STATUS_ZOMBIE]


def test_every_command_of_the_tour_shows_what_it_promises(start, tmp_path):
    sandbox = start()
    printed = [line.strip() for line in takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout)]
    export, *commands = (line for line in printed if line.startswith(("export ", "kubectl ")))

    def shell(command):
        env = environment(KUBECACHEDIR=tmp_path)
        return subprocess.run(f"{export}; {command} 2>&1", shell=True, env=env, capture_output=True, text=True).stdout

    promised = [
        'SchedulingPolicy/tenants set priorityClassName \\"high\\"',
        "allowed: low, normal",
        "structural conflict",
        "Warning: ",
        "policy conflict between SchedulingPolicy/tenants and NamespaceSchedulingPolicy/urgent-runs-high",
        "pod/rush",
        "gpu-1",
        "payments",
        "scaled",
        "Preempted",
    ]
    for command, words in zip(commands, promised, strict=True):
        if " get " in command:
            eventually(lambda command=command, words=words: words in shell(command))
        assert words in shell(command), command
        if words == "gpu-1":
            rows = [line.split() for line in shell(command).splitlines()[1:] if " web " not in line]
            assert sorted((row[0], *row[2:]) for row in rows) == [
                *[("payments", "1000", "gpu-1")] * 2,
                ("research", "10", "<none>"),
                ("research", "10", "gpu-1"),
            ]
    eventually(lambda: "3/3" in shell("kubectl -n payments get deployment"))
    assert "tenants" in shell("kubectl schedpolicy explain namespace research")

    [scheduler] = (child for child in psutil.Process(sandbox.pid).children() if "scheduler" in child.cmdline())
    scheduler.kill()
    assert sandbox.stdout.readline() == "scheduler had stopped, and was started again\n"

    second = subprocess.run([*COMMAND, tmp_path / "a box"], capture_output=True, text=True)
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    children = psutil.Process(sandbox.pid).children(recursive=True)
    sandbox.send_signal(signal.SIGINT)
    assert (sandbox.wait(30), survivors(children), (tmp_path / "a box" / "kubeconfig").exists()) == (0, [], False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL][: 2 if sys.platform == "linux" else 1])
def test_no_process_outlives_a_sandbox_that_is_stopped_while_it_starts(start, number):
    sandbox = start("--empty")
    children = eventually(lambda: len(found := psutil.Process(sandbox.pid).children()) >= 2 and found)
    sandbox.send_signal(number)
    sandbox.wait(30)
    assert survivors(children) == []


def test_a_folder_with_someone_elses_files_is_left_alone(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")
    result = subprocess.run([*COMMAND, tmp_path], capture_output=True, text=True)
    assert (result.returncode, "no sandbox made it" in result.stderr) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
