"""An encoder of elements works without a head, and under another one."""

import pytest
import torch

from sksets._model import MemberLinear
from sksets._model.default_network import DefaultEncoder
from tests.histories.tables import group, shop
from tests.internals import WHOLE, source_of
from tests.small import classifier, sets_of_sizes, two_classes


def chunks_of(model, X, limits):
    source = source_of(model, model._read(X), limits)
    (chunks,) = source.batch(source.sizes.argsort()).buckets
    return chunks


@pytest.mark.parametrize("has_times", [False, True])
def test_an_encoder_alone_takes_a_networks_weights_and_gives_its_vectors(has_times):
    X, y = group(*shop()) if has_times else two_classes(10)
    model = classifier().fit(X, y)
    network = model.net_.module_.network
    encoder = DefaultEncoder(network.spec, torch.Generator())
    missing, of_the_head = encoder.load_state_dict(network.state_dict(), strict=False)
    assert not missing
    assert {name.split(".")[0] for name in of_the_head} >= {"pool", "mix", "head", "output"}
    (chunk,) = chunks_of(model, X, WHOLE)
    assert encoder.encode(chunk).shape[:3] == (2, *chunk.shape)
    torch.testing.assert_close(encoder.encode(chunk), network.encode(chunk))


def test_a_head_per_element_gets_the_same_vectors_from_chunks():
    class PerElement(DefaultEncoder):
        def add_head(self, rng):
            self.output = MemberLinear(self.spec.n_estimators, self.spec.dim_hidden, 1, rng)

        def forward(self, chunks):
            return torch.cat([self.output(h) for h in self.encode_chunks(chunks)], 2)

    model, X = classifier(block="isab").fit(*two_classes(10)), sets_of_sizes([20])
    network = PerElement(model.net_.module_.spec, torch.Generator().manual_seed(0))
    cut = chunks_of(model, X, WHOLE._replace(chunk=6))
    assert len(cut) == 4 and network(cut).shape == (2, 1, 20, 1)
    torch.testing.assert_close(network(cut), network(chunks_of(model, X, WHOLE)))
