"""The diffusion transformer of Peebles and Xie (2023). SiT and REPA train the same network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.errors import InputError, require_count
from diffprobe.networks.embeddings import class_embedding

_TIME_FEATURES = 256
_PERIOD = 10_000


class DiT(nn.Module):
    """A transformer on patches, with the noise level and the class as adaptive layer norms. The defaults are DiT-S/2.

    Args:
        shape: Channels, height and width of one image or latent.
        width: Channels of each token.
        depth: Blocks. They are named `blocks.0` and so on, and the middle one is the bottleneck.
        patch: The side of a patch.
        heads: Attention heads. By default they are 64 wide, except that the width 1152 has 16.
        mlp_ratio: Hidden units of a block's MLP, in units of `width`.
        qk_norm: Normalise the queries and keys of each head.
        classes: Condition the network on this many classes. By default it is unconditional.
    """

    pos_embed: Tensor

    def __init__(
        self,
        shape: tuple[int, ...],
        width: int = 384,
        depth: int = 12,
        patch: int = 2,
        heads: int | None = None,
        mlp_ratio: float = 4.0,
        qk_norm: bool = False,
        classes: int = 0,
    ) -> None:
        super().__init__()
        if heads is None:
            heads = 16 if width == 1152 else max(1, width // 64)
        _check(shape, width, depth, patch, heads)
        self.arguments = {
            "width": width,
            "depth": depth,
            "patch": patch,
            "heads": heads,
            "mlp_ratio": mlp_ratio,
            "qk_norm": qk_norm,
            "classes": classes,
        }
        self.condition_classes = classes
        self.patch = patch
        self.grid = (shape[1] // patch, shape[2] // patch)

        self.embed_patches = nn.Conv2d(shape[0], width, patch, stride=patch)
        self.register_buffer("pos_embed", _position_embedding(self.grid, width))
        self.embed_time = nn.Sequential(nn.Linear(_TIME_FEATURES, width), nn.SiLU(), nn.Linear(width, width))
        self.embed_class = class_embedding(classes, width)
        self.blocks = nn.ModuleList(_Block(width, heads, round(mlp_ratio * width), qk_norm) for _ in range(depth))
        self.modulation = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, patch * patch * shape[0])
        self._initialise()

        self.layers = [f"blocks.{index}" for index in range(depth)]
        self.layouts = {layer: {"axes": "BTC", "grid": self.grid} for layer in self.layers}
        self.bottleneck = self.layers[depth // 2]

    @torch.no_grad()
    def _initialise(self) -> None:
        """adaLN-Zero: every block starts as the identity, and the output as zero."""
        for name, weight in self.named_parameters():
            if name.endswith("bias") or "modulation" in name or name.startswith("output"):
                weight.zero_()
            elif name.startswith(("embed_time", "embed_class")):
                weight.normal_(std=0.02)
            elif weight.ndim > 1:
                nn.init.xavier_uniform_(weight.view(len(weight), -1))

    def forward(self, x: Tensor, c_noise: Tensor, condition: Tensor | None = None) -> Tensor:
        """x (B, C, H, W), c_noise (B,) or (1,), and a conditional network's classes (B,) -> (B, C, H, W)."""
        embedding = self.embed_time(_time_features(c_noise))
        if self.embed_class is not None:
            embedding = embedding + self.embed_class(condition)
        embedding = F.silu(embedding)[:, None]
        grid = (x.shape[2] // self.patch, x.shape[3] // self.patch)
        tokens = self.embed_patches(x).flatten(2).transpose(1, 2).contiguous() + self._positions(grid)
        for block in self.blocks:
            tokens = block(tokens, embedding)
        shift, scale = self.modulation(embedding).chunk(2, dim=-1)
        patches = self.output(_modulated(tokens, shift, scale))
        pixels = patches.view(len(x), *grid, self.patch, self.patch, -1)
        return pixels.permute(0, 5, 1, 3, 2, 4).reshape(x.shape)

    def _positions(self, grid: tuple[int, int]) -> Tensor:
        """(1, T, width). For images of another size, the embedding is stretched over their patches."""
        if grid == self.grid:
            return self.pos_embed
        table = self.pos_embed.transpose(1, 2).unflatten(2, self.grid)
        return F.interpolate(table, grid, mode="bicubic", antialias=True).flatten(2).transpose(1, 2)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, qk_norm: bool) -> None:
        super().__init__()
        self.modulation = nn.Linear(width, 6 * width)
        self.attn = _Attention(width, heads, qk_norm)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU("tanh"), nn.Linear(hidden, width))

    def forward(self, tokens: Tensor, embedding: Tensor) -> Tensor:
        """tokens (B, T, C), embedding (B, 1, C) -> (B, T, C)."""
        for_attention, for_mlp = self.modulation(embedding).chunk(2, dim=-1)
        for branch, modulation in ((self.attn, for_attention), (self.mlp, for_mlp)):
            shift, scale, gate = modulation.chunk(3, dim=-1)
            tokens = torch.addcmul(tokens, gate, branch(_modulated(tokens, shift, scale)))
        return tokens


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.q_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()
        self.k_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).unbind(2)
        queries, keys, values = (part.transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(self.q_norm(queries), self.k_norm(keys), values)
        return self.proj(mixed.transpose(1, 2).flatten(2))


def _modulated(tokens: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, F.layer_norm(tokens, tokens.shape[-1:], eps=1e-6), 1 + scale)


def _angles(positions: Tensor, count: int) -> Tensor:
    """(N,) -> (N, count), at frequencies that fall from 1 towards 1 / _PERIOD."""
    exponents = torch.arange(count, device=positions.device) / count
    return positions[:, None].float() * _PERIOD**-exponents


def _time_features(c_noise: Tensor) -> Tensor:
    angles = _angles(c_noise, _TIME_FEATURES // 2)
    return torch.cat([angles.cos(), angles.sin()], dim=1)


def _position_embedding(grid: tuple[int, int], width: int) -> Tensor:
    """(1, T, width): the sines and cosines of each patch's column, then those of its row."""
    patches = torch.arange(grid[0] * grid[1])
    of_column = _angles(patches % grid[1], width // 4)
    of_row = _angles(patches // grid[1], width // 4)
    return torch.cat([of_column.sin(), of_column.cos(), of_row.sin(), of_row.cos()], dim=1)[None]


def _check(shape: tuple[int, ...], width: int, depth: int, patch: int, heads: int) -> None:
    require_count(width=width, depth=depth, patch=patch, heads=heads)
    if len(shape) != 3:
        raise InputError(f"a DiT needs images, but the samples have shape {tuple(shape)}; use the MLP")
    if shape[1] % patch or shape[2] % patch:
        raise InputError(f"a DiT with patches of {patch} needs sides divisible by that, not {shape[1]}x{shape[2]}")
    if width % 4 or width % heads:
        raise InputError(f"a DiT's width must be divisible by 4 and by its {heads} heads, and {width} is not")
