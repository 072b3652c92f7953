"""Folders as the field ships them. Each image's brightest colour is its true class."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import save_picture, small_denoiser

import diffprobe
from diffprobe import InputError
from diffprobe.datamodules import ImageFolder
from diffprobe.datasets import DataSpec

PETS = ["cat", "dog"]


def pictures(pattern, count=20, start=0):
    """Saves images under set/, and returns their names there with their labels."""
    named = [(pattern.format(n=n, pet=PETS[n % 2], shard=n // 10), n % 2) for n in range(start, start + count)]
    for name, label in named:
        save_picture(Path("set", name), label)
    return named


def write(name, lines, encoding="utf-8", end="\n"):
    Path("set", name).write_bytes("".join(line + end for line in lines).encode(encoding))


def check(path="set", classes=PETS, counts=(16, 0, 4), **arguments):
    data = ImageFolder(path, **arguments).splits
    assert list(data.classes) == classes
    assert (len(data.train), len(data.validation or ()), len(data.test)) == counts
    for split in filter(None, (data.train, data.validation, data.test)):
        assert torch.equal(split.samples().mean((2, 3)).argmax(1), split.targets)
    return data


@pytest.mark.parametrize(
    "folders",
    [
        ("training_set/training_set", "test_set/test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train2017", "val2017"),
        ("archive/pets/TRAIN", "archive/pets/TEST"),
        ("PetsTrain", "PetsTest"),
        ("train/images", "valid/images"),
    ],
    ids=str,
)
def test_split_folders_of_any_name(folders):
    pictures(folders[0] + "/{pet}/{n}.png")
    pictures(folders[1] + "/{pet}/{n}.png", 6)
    check(counts=(20, 0, 6))


def test_three_splits_and_a_folder_to_predict():
    for folder, count in (("seg_train", 20), ("seg_val", 8), ("seg_test", 6)):
        pictures(folder + "/{pet}/{n}.png", count)
    pictures("seg_pred/seg_pred/{n}.png", 3)
    assert "left out: the folders seg_pred" in check(counts=(20, 8, 6)).description()


@pytest.mark.parametrize(
    "names", [["bullet_train", "test_tube", "zebra", "zoo"], ["plane", "train"], ["0", "1"]], ids=str
)
def test_classes_that_sound_like_splits_or_shards(names):
    for name in names:
        pictures(name + "/{n}.png", 5)
    assert ImageFolder("set").splits.classes == names


@pytest.mark.parametrize("val_folder", ["images", "{pet}"])
def test_tiny_imagenet(val_folder):
    pictures("train/{pet}/images/{pet}_{n}.JPEG")
    write("train/cat/cat_boxes.txt", [f"cat_{n}.JPEG\t{n % 3}\t0\t7\t7" for n in range(0, 20, 2)])
    val = pictures("val/" + val_folder + "/val_{n}.JPEG", 8)
    write("val/val_annotations.txt", [f"{Path(name).name}\t{PETS[label]}\t0\t0\t7\t7" for name, label in val])
    pictures("test/images/test_{n}.JPEG", 5)
    write("wnids.txt", PETS)
    assert "the 5 test images, which have no labels" in check(counts=(20, 0, 8)).description()


@pytest.mark.parametrize("shard", ["{shard:05d}", "{shard}"])
def test_dataset_json_in_a_folder_and_in_a_zip(shard):
    labels = pictures(shard + "/img{n:08d}.png")
    write("dataset.json", [json.dumps({"labels": labels})])
    shutil.make_archive("flat", "zip", "set")
    shutil.make_archive("nested", "zip", ".", "set")
    found = [check(path, ["0", "1"]).train.identity for path in ("set", "flat.zip", "nested.zip")]
    assert len(set(found)) == 1


def test_numbers_from_a_file_keep_their_order():
    names = [name for name, _ in pictures("{n}.png", 24)]
    write("dataset.json", [json.dumps({"labels": [[name, n % 12] for n, name in enumerate(names)]})])
    data = ImageFolder("set").splits
    assert data.classes == [str(n) for n in range(12)]
    assert data.train.labels.tolist() == [int(Path(name).stem) % 12 for name in data.train.names]


@pytest.mark.parametrize("pattern", ["{shard:05d}/img{n:08d}.png", "part{shard}/{n}.png", "site{shard}/{pet}/{n}.png"])
def test_shards_are_no_classes(pattern):
    pictures(pattern)
    assert len(diffprobe.sweep(small_denoiser(), "set", sigmas=0.1, metrics="icr")) == 1
    with pytest.raises(InputError, match=r"needs labels.*labels: folders"):
        diffprobe.sweep(small_denoiser(), "set", sigmas=0.1)
    assert len(ImageFolder("set", labels="folders").splits.classes) == 2


TABLES = {
    "plain": (["file,label"], "{name},{pet}", {}),
    "under a title": (["sep=,", "My pets", "Made,2020", "file,width,label"], "{name},8,{pet}", {}),
    "no header": ([], "{name},{pet}", {}),
    "stems": (["id,breed"], "{stem},{pet}", {}),
    "a spreadsheet's": (["Label;File Name"], '"{pet}";{name}', {"encoding": "utf-8-sig", "end": "\r\n"}),
    "with an index and more": ([",path,width,class_name"], "{stem},./images/{name},8,{pet}", {}),
    "Windows paths": (["image, label"], "C:\\data\\images\\{name}, {pet}", {}),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("path", ["set", "set/labels.csv"])
def test_a_csv_of_names_and_labels(kind, path):
    header, line, how = TABLES[kind]
    pictures("images/{n}.png")
    write("labels.csv", header + [line.format(name=f"{n}.png", stem=n, pet=PETS[n % 2]) for n in range(20)], **how)
    assert "from labels.csv" in check(path).description()
    assert DataSpec.of(path).kind == "folder"


def test_a_kaggle_competition():
    pictures("train/{n}.png")
    pictures("test/{n}.png", 7)
    write("trainLabels.csv", ["id,label", *(f"{n},{PETS[n % 2]}" for n in range(20))])
    write("sampleSubmission.csv", ["id,label", *(f"{n},cat" for n in range(7))])
    check()


def test_classes_in_the_files_names():
    pictures("train/{pet}.{n}.jpg")
    pictures("test1/{n}.jpg", 7)
    check()


def test_splits_from_a_column_and_from_the_names_of_lists():
    named = pictures("images/{n}.png")
    rows = [f"{name},{PETS[label]},{'test' if n < 6 else 'train'}" for n, (name, label) in enumerate(named)]
    write("all.csv", ["file,label,split", *rows])
    check(counts=(14, 0, 6))
    Path("set/all.csv").unlink()
    write("train.txt", [f"{name} {label}" for name, label in named[:12]])
    write("val.txt", [f"{name} {label}" for name, label in named[12:]])
    check(classes=["0", "1"], counts=(12, 0, 8))


def test_missing_and_blank_labels_are_no_classes():
    named = pictures("{n}.png", 23)
    write(
        "labels.csv",
        ["file,label", *(f"{name},{label}.0" for name, label in named[:20]), "20.png,", "21.png,-1", "x.png,1"],
    )
    data = check(classes=["0", "1"])
    assert len(data.seen) == 19 and "1 rows of labels.csv with no image" in data.description()


def test_other_tables_leave_class_folders_alone():
    named = pictures("{pet}/{n}.png")
    write("sizes.csv", ["file,width", *(f"{name},{n % 3}" for n, (name, _) in enumerate(named))])
    write("metadata.jsonl", [json.dumps({"file_name": name, "text": f"picture {name}"}) for name, _ in named])
    write("notes.json", ["{ not json"])
    check()


def test_what_is_ambiguous_is_refused():
    named = pictures("{pet}/{n}.png")
    write("labels.csv", ["file,label", *(f"{name},{n % 3}" for n, (name, _) in enumerate(named))])
    with pytest.raises(InputError, match="give different classes"):
        check()
    check(labels="folders")
    write("labels.csv", ["file,kind,size", *(f"{name},{PETS[label]},8" for name, label in named)])
    with pytest.raises(InputError, match="'kind', 'size'; name one"):
        check("set/labels.csv")
    check("set/labels.csv", label_column="kind")
    write("labels.csv", ["file,label"], "utf-16")
    with pytest.raises(InputError, match=r"labels\.csv is not UTF-8"):
        check()


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["trainA", "trainB", "testA"], "several folders"),
        (["val", "test"], "no training"),
        (["train", "test", "more"], "beside"),
    ],
)
def test_unclear_splits_are_refused(folders, message):
    for folder in folders:
        pictures(folder + "/{pet}/{n}.png", 4)
    with pytest.raises(InputError, match=message):
        check()


def link(path, target):
    try:
        Path(path).symlink_to(target, target_is_directory=True)
    except OSError:
        pytest.skip("this system allows no links")


def test_links_that_loop_add_nothing_and_broken_ones_are_named():
    pictures("{pet}/{n}.png")
    Path("set/dog").rename("elsewhere")
    for path, target in (
        ("set/dog", "../elsewhere"),
        ("set/cat/up", ".."),
        ("set/all", "."),
        ("elsewhere/cat", "../set/cat"),
    ):
        link(path, target)
    assert "links to folders that are read anyway" in check().description()
    link("set/bird", "../gone")
    with pytest.raises(InputError, match="lead nowhere: bird"):
        check()


def test_a_class_with_no_readable_file_is_mentioned():
    pictures("{pet}/{n}.png")
    Path("set/empty").mkdir()
    Path("set/raw").mkdir()
    write("raw/0.dcm", ["x"])
    assert "left out: empty folders: empty; files that are no images: 1 .dcm" in check().description()


def test_parts_with_a_table_of_several_columns():
    named = pictures("HAM_images_part_{shard}/ISIC_{n}.png")
    write("HAM_metadata.csv", ["image_id,dx,sex", *(f"{Path(name).stem},{PETS[label]},f" for name, label in named)])
    assert "'dx', 'sex'; name one" in ImageFolder("set").splits.description()
    check(label_column="dx")
    with pytest.raises(InputError, match="column called 'DX'"):
        check(label_column="DX")


def test_class_folders_with_lists_of_the_splits():
    named = [name.removeprefix("images/").removesuffix(".png") for name, _ in pictures("images/{pet}/{n}.png")]
    write("train_test_split.txt", [f"{number + 100} 1" for number in range(20)])
    assert "any split in train_test_split.txt" in check().description()
    write("train.txt", named[:14])
    write("test.txt", named[14:])
    check(counts=(14, 0, 6))


def test_a_column_that_marks_the_validation_images():
    named = pictures("{n}.png")
    write(
        "labels.csv",
        ["file,label,is_valid", *(f"{name},{PETS[label]},{n < 8}" for n, (name, label) in enumerate(named))],
    )
    check(counts=(12, 0, 8))
    write(
        "labels.csv", ["file,label,split", *(f"{name},{PETS[label]},{n % 3}" for n, (name, label) in enumerate(named))]
    )
    with pytest.raises(InputError, match="call the splits train"):
        check()


@pytest.mark.parametrize("folder", ["0000{}", "n0144{}"])
def test_class_folders_with_numbered_lists_for_a_flat_test_folder(folder):
    classes = [folder.format(label) for label in (0, 1)]
    for n in range(20):
        save_picture(f"set/train/{classes[n % 2]}/{n // 2}.png", n % 2)
    write("val.txt", [f"{Path(name).name} {label}" for name, label in pictures("val/v{n}.png", 6)])
    if folder.startswith("n"):
        write("train.txt", [f"{classes[n % 2]}/{n // 2}.png {n % 2}" for n in range(20)])
    check(classes=classes, counts=(20, 0, 6))


def test_predictions_measurements_and_gaps_are_no_labels():
    named = pictures("train/{n}.png", 22)
    write("sizes.csv", ["file,width", *(f"{name},{8 + n % 2}" for n, (name, _) in enumerate(named))])
    assert not ImageFolder("set").splits.classes
    write("predictions.csv", ["file,label", *(f"{name},cat" for name, _ in pictures("test/{n}.png", 6))])
    labels = [["bär", "bör"][label] for _, label in named[:20]] + ["NA", "#N/A"]
    write(
        "train.csv",
        ["file,kind", *(f"{name},{label}" for (name, _), label in zip(named, labels, strict=True))],
        "cp1252",
    )
    check(classes=[r"b\xe4r", r"b\xf6r"])
