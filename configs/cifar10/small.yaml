# A model that trains on a laptop. With --data.subset_size 64 it memorizes; with 16384 it generalizes.
model:
  class_path: Diffusion
  init_args:
    network:
      class_path: DDPMpp
      init_args: {width: 32, multipliers: [1, 2, 2], blocks: 1, attention: [], dropout: 0.0}
    lr: 2e-3
    warmup_samples: 4000
    ema_half_life: 5e5
data:
  class_path: CIFAR10
  init_args:
    resolution: 16
    batch_size: 64
    flip: false
max_samples: 192000
trainer:
  default_root_dir: runs/cifar10/small
probe:
  probe_size: 2000
  test_size: 1000
generalization:
  every_n_epochs: 1
  samples: 128
