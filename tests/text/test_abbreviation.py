from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from jobtop.text.abbreviation import abbreviate


def test_names_that_fit_are_whole():
    assert abbreviate(["train", "訓練"], 5) == ["train", "訓練"]


def test_names_that_differ_early_lose_their_ends():
    assert abbreviate(["preprocess-images", "train-the-model"], 10) == ["preproces…", "train-the…"]


def test_names_that_differ_late_keep_the_difference():
    names = [f"resnet50-imagenet-sweep-seed-{seed}" for seed in (1, 2, 13)]
    assert [name[name.index("seed") :] for name in abbreviate(names, 16)] == ["seed-1", "seed-2", "seed-13"]


def test_a_path_keeps_its_last_part():
    [name] = abbreviate(["machine-learning-team/train"], 12)
    assert name.endswith("…train")


@given(st.lists(st.text("ab-/1訓", max_size=30), max_size=6), st.integers(3, 20))
def test_every_name_fits(names, width):
    assert all(cell_len(name) <= width for name in abbreviate(names, width))
