import torch
from hypothesis import given
from hypothesis import strategies as st

from diffprobe.datasets.subsets import balanced_rows, held_out, stratified_rows

LABELS = st.lists(st.integers(0, 5), min_size=2, max_size=80).map(torch.tensor)


@given(LABELS, st.data())
def test_subsets_are_nested_balanced_and_blind_to_names(labels, data):
    size = data.draw(st.integers(1, len(labels) - 1))
    rows = balanced_rows(labels, size, 0)
    assert set(rows.tolist()) < set(balanced_rows(labels, size + 1, 0).tolist())
    taken, available = labels[rows].bincount(minlength=6), labels.bincount(minlength=6)
    assert ((taken >= taken.max() - 1) | (taken == available)).all()
    assert torch.equal(rows, balanced_rows(7 - labels, size, 0))


def test_stratified_rows_keep_class_shares():
    labels = torch.tensor([0] * 800 + [1] * 150 + [2] * 50)
    assert labels[stratified_rows(labels, 100)].bincount().tolist() == [80, 15, 5]


@given(LABELS)
def test_folds_are_disjoint_and_leave_every_class_in_training(labels):
    masks = held_out(labels, 0)
    assert (masks.sum(0) <= 1).all()
    assert all(set(labels[~mask].tolist()) == set(labels.tolist()) for mask in masks)


@given(LABELS, st.data())
def test_copies_share_their_fold(labels, data):
    groups = torch.tensor(data.draw(st.lists(st.integers(0, len(labels) - 1), min_size=1, max_size=80)))
    for mask in held_out(labels[groups], 0, groups=groups):
        assert not set(groups[mask].tolist()) & set(groups[~mask].tolist())
