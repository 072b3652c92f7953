"""Small random diffusers networks and pipelines."""

import json
from pathlib import Path

import diffusers
import transformers
from helpers import randomised


def unet(width=8, **changes):
    blocks = {"down_block_types": ["DownBlock2D", "AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D", "UpBlock2D"]}
    sizes = {"sample_size": 8, "block_out_channels": [width, width], "layers_per_block": 1, "norm_num_groups": 4}
    return diffusers.UNet2DModel(**blocks | sizes | changes).eval()


def vae(**changes):
    """It halves each side."""
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    return diffusers.AutoencoderKL(block_out_channels=[8, 8], norm_num_groups=4, **blocks, **changes).eval()


def clip(projection=False):
    Path("vocab.json").write_text(json.dumps({"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2}))
    Path("merges.txt").write_text("#version: 0.2\n")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "projection_dim": 8, "num_attention_heads": 2}
    config = transformers.CLIPTextConfig(vocab_size=3, num_hidden_layers=2, bos_token_id=0, eos_token_id=1, **sizes)
    kind = transformers.CLIPTextModelWithProjection if projection else transformers.CLIPTextModel
    return kind(config).eval(), transformers.CLIPTokenizer.from_pretrained(".", model_max_length=77)


def text_unet(**changes):
    blocks = {
        "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
        "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    }
    sizes = {"block_out_channels": [8, 8], "cross_attention_dim": 8, "attention_head_dim": 2, "norm_num_groups": 4}
    return diffusers.UNet2DConditionModel(4, layers_per_block=1, **blocks | sizes | changes).eval()


def _scaled_linear():
    return diffusers.DDPMScheduler(beta_schedule="scaled_linear", clip_sample=False, steps_offset=1)


def stable_diffusion_pipeline():
    return diffusers.StableDiffusionPipeline(vae(), *clip(), text_unet(), _scaled_linear(), None, None, None, False)


def sdxl_pipeline():
    added = {"addition_embed_type": "text_time", "addition_time_embed_dim": 4}
    network = text_unet(cross_attention_dim=16, projection_class_embeddings_input_dim=6 * 4 + 8, **added)
    (first, tokenizer), (second, _) = clip(), clip(projection=True)
    return diffusers.StableDiffusionXLPipeline(vae(), first, second, tokenizer, tokenizer, network, _scaled_linear())


def flux_pipeline(guided):
    sizes = {"attention_head_dim": 8, "num_attention_heads": 2, "joint_attention_dim": 8, "pooled_projection_dim": 8}
    network = diffusers.FluxTransformer2DModel(
        in_channels=16, num_layers=1, num_single_layers=2, axes_dims_rope=[2, 2, 4], guidance_embeds=guided, **sizes
    )
    config = transformers.T5Config(vocab_size=3, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    text_encoder, tokenizer = clip()
    t5 = transformers.T5EncoderModel(config).eval()
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    parts = scheduler, vae(shift_factor=0.1), text_encoder, tokenizer, t5, tokenizer
    return diffusers.FluxPipeline(*parts, randomised(network))
