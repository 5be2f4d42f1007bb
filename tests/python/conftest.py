import itertools
import os
import signal

import networks
import pytest
import torch
from harness import JOSTLE, Workspace
from serving import Process, Service

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
torch.set_grad_enabled(False)
os.environ.update(JOSTLE_PROGRAM=str(JOSTLE), MPLBACKEND="agg")

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=NO_GPU)])
def device(request):
    return request.param


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path, itertools.count())


@pytest.fixture
def convnet():
    return networks.build(networks.ConvNet)


@pytest.fixture
def wide():
    return networks.build(networks.Wide).state_dict()


@pytest.fixture
def started():
    processes = []
    yield lambda process: processes.append(process) or process
    for process in processes:
        process.kill()


@pytest.fixture
def serve(space, started):
    return lambda *options, **keys: started(Service(space.fresh(), *options, **keys))


@pytest.fixture
def work(space, started):
    def start(server, name, *options, **keys):
        given = ["--name", name, "--devices", "cpu", "--cache", space.fresh(), *options]
        return started(Process(space.fresh(".log"), "worker", server, *given, **keys))

    return start


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("service") / "root")
    yield service
    assert service.stop() == 0
