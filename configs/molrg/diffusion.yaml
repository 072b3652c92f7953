# Figures 3 and 4: one MLP for all noise levels.
model:
  class_path: Diffusion
  init_args:
    network:
      class_path: MLP
    preconditioning: ddpm
    num_timesteps: 500
data:
  class_path: MoLRG
trainer:
  max_epochs: 200
  default_root_dir: runs/molrg/diffusion
probe:
  every_n_epochs: 50
  timesteps: [1, 5, 10, 20, 40, 60, 80, 100, 120, 140, 160, 180, 220, 240, 260]
  baselines: [theory]
csnr: CSNR
