# Figure 1c: DDPM++ with the training recipe of Karras et al. (2022).
model:
  class_path: Diffusion
  init_args:
    network: DDPMpp
    warmup_samples: 1e7
    ema_half_life: 5e5
data:
  class_path: CIFAR10
  init_args:
    batch_size: 512
max_samples: 2e8
trainer:
  default_root_dir: runs/cifar10/edm
probe:
  sigmas: [0.008, 0.023, 0.06, 0.14, 0.296, 1.088]
  probe_size: 2000
  test_size: 1000
generalization:
  every_n_epochs: 50
samples:
  every_n_epochs: 10
