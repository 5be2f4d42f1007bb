import itertools

import networks
import pytest
import torch
from harness import Workspace

torch.set_grad_enabled(False)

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
