"""Each fast path against its plain twin."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sksets import SetArray
from sksets._attention import attend, attend_quickly
from sksets._data import read_sets
from sksets._encoding import row_index
from sksets._model import default_network, spec
from sksets._model.embeddings import CategoryEmbeddings
from sksets._model.member_layers import normalised
from sksets._runtime import sources, threads
from sksets._runtime.buckets import Limits, cut_into_buckets
from sksets._runtime.workers import share_out
from sksets._training import net
from sksets.inspection import attention_weights
from sksets.nn import SetTransformer, pad_collate
from tests.internals import CPU, WHOLE, source_of
from tests.small import classifier, regressor, sets_of_sizes, two_classes
from tests.strategies import seeded

SIZES = [1, 3, 7, 9, 33, 43, 50, 130]


def batch_of(model, X, limits, cap=None):
    source = source_of(model, read_sets(X), limits, np.float64)
    return source.batch(np.arange(len(X)), cap, np.random.default_rng(0))


def outputs_and_gradients(module, *inputs):
    module.zero_grad()
    outputs = module(*inputs).flatten()
    outputs.sin().sum().backward()
    parameters = module.named_parameters()
    return outputs, {k: torch.zeros_like(p) if p.grad is None else p.grad for k, p in parameters}


@pytest.mark.parametrize("block", ["isab", "sab"])
@pytest.mark.parametrize(("ln", "num_seeds", "num_inds"), [(False, 1, 4), (True, 3, 16)])
def test_folded_blocks_equal_the_published_model(block, ln, num_seeds, num_inds):
    shape = {"block": block, "ln": ln, "num_seeds": num_seeds, "num_inds": num_inds}
    model = regressor(architecture="paper", n_estimators=1, dim_hidden=40, **shape)
    model.fit(*two_classes(10))
    folded = model.net_.module_.network.members[0].double()
    plain = SetTransformer(folded.spec.tables[0].n_numbers, 1, dim_hidden=40, **shape).double()
    plain.load_state_dict(folded.state_dict())
    X = sets_of_sizes(SIZES)
    chunk = batch_of(model, X, WHOLE).buckets[0][0]
    torch.testing.assert_close(
        outputs_and_gradients(folded, batch_of(model, X, WHOLE._replace(bucket_overhead=10))),
        outputs_and_gradients(plain, chunk.tables[0].numbers, chunk.mask),
    )


def test_folded_induced_block_equals_plain_attention():
    model = regressor(block="isab").fit(*two_classes(10))
    block = model.net_.module_.network.blocks[0].double()
    h = torch.randn(2, 1, 9, 16, dtype=torch.float64)
    x = normalised(h, True)
    weights = (block.reader.queries.view(2, 4, 8, 16) @ x.mT).softmax(-1)
    read = (weights @ (x @ block.reader.values)).transpose(1, 2).flatten(2)[:, None]
    points = block.point_feed_forward(block.points + read)
    keys, values = block.keys_and_values(normalised(points, True))[:, 0].chunk(2, -1)
    attended = attend(x[:, 0] @ block.query.flatten(2), keys, values, None, 4, 0.5)
    expected = block.feed_forward(h + (attended @ block.output.flatten(1, 2))[:, None])
    torch.testing.assert_close(block(h, None), expected)


@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.parametrize(
    "limits",
    [
        Limits(10, 64, 10**9, None, 0, False),
        Limits(10, 16, 16, 16, 0, False),
        Limits(10, 16, 16, 16, 0, True),
        Limits(50, 256, 256, 256, 0, True),
    ],
    ids=["buckets", "chunks", "rounded chunks", "rounded buckets"],
)
def test_buckets_and_chunks_equal_one_padded_batch(architecture, limits):
    model = regressor(architecture=architecture, block="isab").fit(*two_classes(10))
    module, X = model.net_.module_.double(), sets_of_sizes(SIZES)
    cut = batch_of(model, X, limits)
    assert len(cut.buckets) > 1 and (limits.chunk != 16 or len(cut.buckets[-1]) == 9)
    torch.testing.assert_close(
        outputs_and_gradients(module, cut), outputs_and_gradients(module, batch_of(model, X, WHOLE))
    )


@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.filterwarnings("ignore:The networks play no part")
@pytest.mark.slow
def test_a_tight_memory_budget_gives_the_same_fit(architecture, monkeypatch):
    X, y = two_classes(30)
    monkeypatch.setattr(default_network, "_STATISTICS_DROPOUT", 0)  # pieces draw other masks

    def results():
        model = regressor(architecture=architecture, block="isab", precision="float32").fit(X, y)
        return np.r_[model.predict(X), np.concatenate(attention_weights(model, X))]

    expected = results()
    monkeypatch.setattr(Limits, "choose", lambda *_: Limits(4, 6, 6, 6, 0, False))
    np.testing.assert_allclose(results(), expected, atol=2e-3)


def test_members_in_one_pass_equal_members_alone():
    model = regressor(block="isab", n_estimators=3).fit(*two_classes(10))
    together, batch = (
        model.net_.module_.network.double(),
        batch_of(model, sets_of_sizes(SIZES), WHOLE),
    )
    for member, expected in enumerate(together(batch)):
        alone = copy.deepcopy(together)
        for parameter in alone.parameters():
            parameter.data = parameter.data[[member]]
        torch.testing.assert_close(alone(batch)[0], expected)


@pytest.mark.parametrize("architecture", ["auto", "paper"])
def test_validating_member_by_member_equals_all_at_once(architecture, monkeypatch):
    X, y = two_classes()
    X, losses = [elements.round() for elements in X], []
    for buckets in (0, 10**9):
        monkeypatch.setattr(net, "_BUCKETS_PER_PASS", buckets)
        model = classifier(architecture=architecture, n_estimators=3, categorical_features=[1, 2])
        losses.append([*model.fit(X, y).history_[:, "valid_loss"], *model.decision_function(X)])
    np.testing.assert_allclose(*losses, atol=1e-3)


def test_batches_that_are_shared_out_get_a_thread_each_and_keep_their_order():
    with threads(2):
        found = list(share_out(lambda batch: (batch, torch.get_num_threads()), range(4), CPU))
        assert torch.get_num_threads() == 2
    assert found == [(batch, 1) for batch in range(4)]


@pytest.mark.slow
def test_threads_change_no_prediction_and_are_left_as_they_were(monkeypatch):
    monkeypatch.setattr(Limits, "choose", lambda *_: Limits(4, 20, 200, None, 0, False))
    (X, y), before = two_classes(), torch.get_num_threads()
    one, two = (classifier(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-4)
    assert torch.get_num_threads() == before


def test_shared_embedding_tables_equal_a_lookup_per_column(monkeypatch):
    monkeypatch.setattr(spec, "_MAX_TABLE_ENTRIES", 400)
    n_levels = [50, 3, 60, 4]
    inputs = spec.InputSpec(0, n_levels, 0, spec.plan_embeddings(n_levels, 2, 16, True))
    wide, narrow = layer = CategoryEmbeddings(2, inputs, 16, torch.Generator().manual_seed(0))
    codes = torch.tensor([[49, 1, 0, 3], [7, 2, 59, 0]], dtype=torch.int32)
    direct = wide.table[codes[:, 1]] + wide.table[3 + codes[:, 3]]
    stored = narrow.table[codes[:, 0]] + narrow.table[50 + codes[:, 2]]
    expected = direct.transpose(0, 1) + narrow.widen(stored.transpose(0, 1))
    torch.testing.assert_close(layer(codes), expected)
    assert not (wide.table[[0, 3]].any() or narrow.table[[0, 50]].any())


def test_each_element_has_the_same_chance_to_be_sampled():
    places = row_index._sample_evenly(np.full(20_000, 7), 5, np.random.default_rng(0))
    assert (np.diff(np.sort(places)) > 0).all()
    np.testing.assert_allclose(np.bincount(places.ravel()) / 20_000, 5 / 7, atol=0.015)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize(("n_queries", "n_keys"), [(5, 5), (40, 8), (3, 100), (3, 800)])
def test_quick_attention_equals_fused_attention(dtype, tolerance, n_queries, n_keys):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, n, 8).to(dtype) for n in (n_queries, n_keys, n_keys))
    mask = pad_collate([k[0], k[1, :3]])["mask"]
    expected = attend(q.double(), k.double(), v.double(), mask, 2, 1.0)
    found = attend_quickly(q, k, v, mask, 2).double()
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


def test_a_streamed_folder_trains_like_sets_in_memory(tmp_path, monkeypatch):
    X, y = two_classes()
    SetArray(X).save(tmp_path)
    expected = classifier(max_set_size=4).fit(X, y).predict_proba(X)
    monkeypatch.setattr(sources, "_MAX_RESIDENT_BYTES_IF_MAPPED", 0)
    mapped = SetArray.load(tmp_path)
    found = classifier(max_set_size=4).fit(mapped, y).predict_proba(mapped)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_sampling_takes_distinct_elements_and_keeps_the_size():
    model = regressor().fit(*two_classes(10))
    batch = batch_of(model, sets_of_sizes([3, 500]), WHOLE, cap=20)
    chunk = batch.buckets[0][0]
    assert chunk.mask.sum(1).tolist() == [3, 20] and batch.sizes.tolist() == [3, 500]
    assert len(chunk.tables[0].numbers[1].unique(dim=0)) == 20


@seeded(50)
@given(st.lists(st.integers(1, 3000), min_size=1, max_size=70), st.booleans())
def test_buckets_cover_the_batch_with_little_padding(sizes, few_shapes):
    counts = np.sort(sizes)
    buckets = cut_into_buckets(counts, Limits(64, 4096, 8192, None, 0, few_shapes), max(sizes))
    widths = np.concatenate([[width] * len(counts[rows]) for rows, width in buckets])
    assert np.concatenate([np.arange(len(counts))[rows] for rows, _ in buckets]).tolist() == list(
        range(len(counts))
    )
    assert (widths >= counts).all()
    assert widths.sum() <= 1.5 * counts.sum() + 68 * len(counts)
