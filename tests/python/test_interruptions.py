"""Real signals to real processes."""

import os
import pty
import resource
import signal
import subprocess

import pytest
from harness import JOSTLE, Run, jostle

NOISE = [{"kind": "gaussian", "sigma": [0.1, 0.2]}]


def start(study, out):
    """Returns once the first result is stored."""
    process = subprocess.Popen(
        [JOSTLE, "run", study, "--out", out], stderr=subprocess.PIPE, text=True
    )
    assert any(" trials, " in line for line in process.stderr)
    return process


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -9)])
def test_resume_gives_the_rows_of_an_unbroken_run(space, device, stop, status):
    study = space.study(device=device, perturb=NOISE, trials=1500 if device == "cpu" else 20_000)
    out = space.fresh()
    for _ in range(2):
        with start(study, out) as process:
            process.send_signal(stop)
            assert process.wait() == status
    partial, whole = Run(out).rows(), space.run_file(study).rows()
    assert 0 < len(partial) < len(whole)
    assert space.run_file(study, out).rows() == whole


def test_two_runs_cannot_share_a_folder(space):
    study, out = space.study(perturb=NOISE, trials=10**8), space.fresh()
    with start(study, out) as process:
        try:
            assert "another run is writing" in jostle("run", study, "--out", out, status=2).stderr
            assert Run(out).rows()
        finally:
            process.kill()


def test_terminal_gets_a_bar_and_a_pipe_gets_lines(space):
    study = space.study(perturb=NOISE)
    screen, terminal = pty.openpty()
    subprocess.run([JOSTLE, "run", study, "--out", space.fresh()], stderr=terminal, check=True)
    assert "\r[" + "#" * 24 + "] 6/6 trials" in os.read(screen, 1 << 16).decode()
    run = space.run_file(study)
    assert "\n6/6 trials" in run.log
    assert "\x1b" not in run.log
    assert "Clean top1: 0.7" in run.table
    assert "95% interval" in run.table


def test_a_full_disk_is_named_and_the_folder_resumes(space):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    study, out = space.study(perturb=NOISE, trials=1500), space.fresh()
    command = [JOSTLE, "run", study, "--out", out]
    done = subprocess.run(
        command, preexec_fn=limit_files, capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert "Free some disk space" in done.stderr
    assert 0 < len(Run(out).rows()) < 3000
    assert space.run_file(study, out).rows() == space.run_file(study).rows()
