"""What the name of a folder, a file or an array says about its split."""

import re

UNUSED = "unused"
_ROLE_OF_WORD = {
    **dict.fromkeys(["train", "training", "trainval", "trainset", "trainingset"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "valset", "validset", "dev", "eval"], "validation"),
    **dict.fromkeys(["test", "testing", "testset", "holdout"], "test"),
    **dict.fromkeys(["pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"], UNUSED),
}


def words(name: str) -> list[str]:
    """`seg_train2017` and `SegTrain` both give seg and train."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def role_of(name: str) -> str | None:
    """train, validation, test or UNUSED, if a word of the name says so. The first such word counts."""
    return next((_ROLE_OF_WORD[word] for word in words(name) if word in _ROLE_OF_WORD), None)


def is_only_a_role(name: str) -> bool:
    """True of `test` and `train2017`, but not of `test_tube`."""
    return len(words(name)) == 1 and role_of(name) is not None
