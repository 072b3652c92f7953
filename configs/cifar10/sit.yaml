# A small class-conditional SiT that trains on a laptop.
model:
  class_path: Diffusion
  init_args:
    network:
      class_path: DiT
      init_args: {width: 128, depth: 6, patch: 4, classes: 10}
    preconditioning: sit
    warmup_samples: 6400
    ema_half_life: 5e5
    name: sit
data:
  class_path: CIFAR10
  init_args:
    batch_size: 64
max_samples: 256000
trainer:
  default_root_dir: runs/cifar10/sit
probe:
  sigmas: [0.023, 0.14, 0.585]
  probe_size: 2000
  test_size: 1000
