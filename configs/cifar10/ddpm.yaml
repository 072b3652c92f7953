# Figures 1a, 1b, 5 and 8: the classic DDPM.
model:
  class_path: Diffusion
  init_args:
    network: DDPMUNet
    preconditioning: ddpm
    optimizer: adamw
    lr: 1e-4
data:
  class_path: CIFAR10
  init_args:
    batch_size: 80
trainer:
  max_epochs: 200
  default_root_dir: runs/cifar10/ddpm
probe:
  timesteps: [1, 10, 20, 40, 100, 200, 400]
  probe_size: 2000
  test_size: 1000
samples:
  every_n_epochs: 10
