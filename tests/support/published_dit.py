"""A transformer with the keys and the call that DiT, SiT and REPA checkpoints come with, built from timm's parts."""

import torch
from timm.layers import Attention, Mlp, PatchEmbed
from torch import nn
from torch.nn import functional as F


def _normed(tokens, shift, scale):
    return F.layer_norm(tokens, tokens.shape[-1:], eps=1e-6) * (1 + scale[:, None]) + shift[:, None]


def _holder(**parts):
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


class Block(nn.Module):
    def __init__(self, width, heads, qk_norm):
        super().__init__()
        self.attn = Attention(width, heads, qkv_bias=True, qk_norm=qk_norm, norm_layer=nn.LayerNorm)
        self.mlp = Mlp(width, 2 * width, act_layer=lambda: nn.GELU("tanh"))
        self.adaLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 6 * width))

    def forward(self, tokens, embedding):
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.adaLN_modulation(embedding).chunk(6, 1)
        tokens = tokens + gate[:, None] * self.attn(_normed(tokens, shift, scale))
        return tokens + mlp_gate[:, None] * self.mlp(_normed(tokens, mlp_shift, mlp_scale))


class PublishedDiT(nn.Module):
    """With `outputs=2` it also predicts a variance."""

    def __init__(self, channels=3, side=8, patch=2, width=64, heads=1, depth=3, outputs=2, qk_norm=False, rows=4):
        super().__init__()
        self.x_embedder = PatchEmbed(side, patch, channels, width)
        self.pos_embed = nn.Parameter(torch.randn(1, (side // patch) ** 2, width), requires_grad=False)
        self.t_embedder = _holder(mlp=nn.Sequential(nn.Linear(256, width), nn.SiLU(), nn.Linear(width, width)))
        self.y_embedder = _holder(embedding_table=nn.Embedding(rows, width), num_classes=3)
        self.blocks = nn.ModuleList(Block(width, heads, qk_norm) for _ in range(depth))
        self.final_layer = _holder(
            linear=nn.Linear(width, patch**2 * channels * outputs),
            adaLN_modulation=nn.Sequential(nn.SiLU(), nn.Linear(width, 2 * width)),
        )

    def forward(self, x, t, y):
        angles = t[:, None] / 10_000 ** (torch.arange(128) / 128)
        embedding = self.t_embedder.mlp(torch.cat([angles.cos(), angles.sin()], 1)) + self.y_embedder.embedding_table(y)
        tokens = self.x_embedder(x) + self.pos_embed
        for block in self.blocks:
            tokens = block(tokens, embedding)
        patches = self.final_layer.linear(_normed(tokens, *self.final_layer.adaLN_modulation(embedding).chunk(2, 1)))
        patch = self.x_embedder.patch_size[0]
        by_channel = patches.unflatten(2, (patch**2, -1)).permute(0, 3, 2, 1).flatten(1, 2)
        return F.fold(by_channel, x.shape[2:], patch, stride=patch)


def sit_estimate(network, x, sigma, label):
    """One Euler step to time 1."""
    time = 1 / (1 + sigma)
    velocity = network(time * x, torch.full((len(x),), time), torch.full((len(x),), label))
    return time * x + (1 - time) * velocity[:, : x.shape[1]]
