"""With a GPU, training examples are drawn in other processes, which Python 3.14 starts without a fork."""

import pickle

import numpy as np
import pytest

from models.bac import train
from models.bac.networks import PatchNet
from models.birads import recipes
from models.birads.findingnet import FindingNet
from models.birads.paper import MultiViewNet
from models.datasets import procedural
from models.datasets.archive import LabelledBreast
from models.runtime import REFERENCE
from models.training import Schedule


def test_the_bac_sampler_can_be_pickled(tmp_path, monkeypatch):
    samplers, examples = [], procedural.backgrounds(1, tmp_path)
    monkeypatch.setattr(train, "fit", lambda _network, _loss, for_round, *_: samplers.append(for_round(None)))
    train.train_network(PatchNet(), examples, examples, Schedule(1), REFERENCE, tmp_path)
    original, copy = (each(np.random.default_rng(0)) for each in (samplers[0], pickle.loads(pickle.dumps(samplers[0]))))
    assert np.array_equal(original[0], copy[0])


@pytest.mark.parametrize("build", [lambda: MultiViewNet(0.1), FindingNet], ids=["paper", "findingnet"])
def test_a_birads_sampler_can_be_pickled_and_holds_no_tensor(study, build):
    breast = LabelledBreast(study="1", patient="1", category=2, paths=tuple(map(str, study[:2])))
    pickled = pickle.dumps(recipes._balanced(build(), [breast]))
    assert b"torch" not in pickled
    assert pickle.loads(pickled)(np.random.default_rng(0))[-1] == 2
