import copy
import inspect
import io
import pickle
import pickletools
import re

import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksets
from sksets.preprocessing import ElementWise, SetStatistics
from tests.small import MAKERS, two_classes
from tests.test_docs import PUBLIC

CLASSES = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}


class Subclass(sksets.SetArray):
    pass


@pytest.mark.parametrize("name", CLASSES)
def test_the_source_of_a_public_class_can_be_shown(name):
    assert (
        len(re.findall(rf"class {CLASSES[name].__name__}[(:]", inspect.getsource(CLASSES[name])))
        == 1
    )


def test_a_pickle_names_nothing_private():
    X, y = two_classes(20)
    objects = [
        sksets.SetArray(X),
        sksets.nn.SetTransformer(3, 2, dim_hidden=8, num_seeds=2),
        make_pipeline(ElementWise(StandardScaler()), SetStatistics()).fit(X),
        *(make().fit(X, y) for make in MAKERS.values()),
    ]
    data = pickle.dumps(objects, protocol=2)
    imported = {arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert {name for name in imported if "sksets" in name} == {"sksets blank_instance"}
    assert [type(found) for found in pickle.loads(data)] == [type(given) for given in objects]


def test_a_users_subclass_stays_itself():
    sets = Subclass(two_classes(3)[0])
    assert {type(pickle.loads(pickle.dumps(sets))), type(copy.copy(sets))} == {Subclass}


def test_an_allowed_block_loads_with_weights_only():
    block, file, X = sksets.nn.SAB(3, 4, 2), io.BytesIO(), torch.ones(1, 2, 3)
    torch.save(block, file)
    allowed = [sksets.nn.SAB, sksets.nn.MAB, torch.nn.Linear, torch.nn.Identity, set]
    with torch.serialization.safe_globals(allowed):
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert loaded(X).equal(block(X))
