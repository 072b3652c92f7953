# A small UNet on 8 x 8 digits, with every callback and no download.
model:
  class_path: Diffusion
  init_args:
    network:
      class_path: DDPMpp
      init_args: {width: 16, multipliers: [1, 2], blocks: 1, attention: []}
    lr: 2e-3
    ema_half_life: 5e5
data:
  class_path: Digits
  init_args:
    batch_size: 64
trainer:
  max_epochs: 30
  default_root_dir: runs/digits/diffusion
probe:
  every_n_epochs: 10
csnr: CSNR
generalization:
  samples: 128
samples:
  every_n_epochs: 10
