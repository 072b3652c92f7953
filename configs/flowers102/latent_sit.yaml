# A short run of a small SiT in the latents of Stable Diffusion's auto-encoder, which are 4 x 8 x 8 here.
model:
  class_path: Diffusion
  init_args:
    network:
      class_path: DiT
      init_args: {width: 128, depth: 4, patch: 2, classes: 102}
    preconditioning: sit
    vae: stabilityai/sd-vae-ft-mse
    warmup_samples: 6400
    ema_half_life: 5e5
    name: latent-sit
data:
  class_path: Flowers102
  init_args:
    resolution: 64
    batch_size: 64
    flip: false
max_samples: 128000
trainer:
  default_root_dir: runs/flowers102/latent_sit
probe:
  sigmas: [0.06, 0.296, 1.088]
  every_n_steps: 1000
  test_size: 1000
