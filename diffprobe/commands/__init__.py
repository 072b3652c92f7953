"""One module for each command, each with `main(name, arguments)`."""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "fit": Command("train", "train a diffusion model or DAEs; the same command again resumes"),
    "validate": Command("train", "the held-out loss and the callbacks' metrics of a checkpoint"),
    "test": Command("train", "the same, written to a folder of its own"),
    "predict": Command("train", "write a checkpoint's features of the test split"),
    "sweep": Command("sweep", "measure a model's features over noise levels and layers"),
    "search": Command("search", "find the best level and layer at a fraction of a sweep's cost, and save its probe"),
    "apply": Command("apply", "give new images their features, classes and probabilities with a saved probe"),
    "show": Command("show", "draw a model's feature maps as colours, by level and layer"),
    "layers": Command("layers", "list a model's layers and their shapes"),
    "sample": Command("sample", "generate samples"),
    "figure": Command("figure", "reproduce a figure or the table of the paper"),
    "compare": Command("compare", "test variants against each other over their seeds"),
    "report": Command("report", "make one HTML page of any results"),
}
