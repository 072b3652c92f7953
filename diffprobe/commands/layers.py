"""diffprobe layers"""

from diffprobe.commands.parsing import command_parser
from diffprobe.commands.shared_options import add_model, load_model
from diffprobe.denoisers import Denoiser, Levels
from diffprobe.encoders import Layout


def main(name: str, arguments: list[str]) -> None:
    parser = command_parser(name)
    add_model(parser)
    model = load_model(parser.parse_args(arguments))
    facts = [f"input {' x '.join(map(str, model.shape))}"]
    if model.is_latent:
        facts.append(f"latents {' x '.join(map(str, model.encoded_shape))}")
    if isinstance(model, Denoiser):
        facts.append(f"sigma {_valid(model.levels)}")
    print(f"{model.provenance.name}: {', '.join(facts)}")
    shapes = model.layer_shapes()
    width = max(map(len, model.layers), default=0)
    for layer in model.layers:
        line = f"  {layer:<{width}}  {_size(shapes[layer], model.layouts.get(layer))}"
        print(f"{line}  (bottleneck)" if layer == model.bottleneck else line)


def _valid(levels: Levels) -> str:
    if levels.only:
        return ", ".join(f"{sigma:.4g}" for sigma in levels.grid())
    return f"{levels.low:.4g} to {levels.high:.5g}"


def _size(shape: tuple[int, ...], layout: Layout | None) -> str:
    """One sample's output. The usual layouts, maps with their channels first and vectors, go without saying."""
    if layout is None:
        return f"{' x '.join(map(str, shape[1:]))}  (layout unknown)"
    size = " x ".join(str(length) for length, axis in zip(shape, layout.axes, strict=True) if axis != "B")
    if layout.axes in ("BCHW", "BC"):
        return size
    return f"{size}  ({layout.axes}, with a class token)" if layout.leading else f"{size}  ({layout.axes})"
