# Figure 6: a DDPM++ trained at one noise level. List several levels to train several at once.
model:
  class_path: PerNoiseDAE
  init_args:
    network: DDPMpp
    preconditioning: vp
    sigmas: [0.06]
    lr: 1e-4
data:
  class_path: CIFAR10
trainer:
  max_epochs: 500
  default_root_dir: runs/cifar10/dae
probe:
  probe_size: 2000
  test_size: 1000
