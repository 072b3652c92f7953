"""One module for each command, each with `main(name, arguments)`."""

# Each command's module, and what it does.
COMMANDS = {
    "fit": ("train", "train a diffusion model or DAEs; the same command again resumes"),
    "validate": ("train", "the held-out loss and the callbacks' metrics of a checkpoint"),
    "test": ("train", "the same, written to a folder of its own"),
    "predict": ("train", "write a checkpoint's features of the test split"),
    "sweep": ("sweep", "measure a model's features over noise levels and layers"),
    "layers": ("layers", "list a model's layers and their shapes"),
    "sample": ("sample", "generate samples"),
    "figure": ("figure", "reproduce a figure or the table of the paper"),
    "report": ("report", "make one HTML page of any results"),
}
