# An overlay: --config cifar10/ddpm --config data/flowers102
data:
  class_path: Flowers102
  init_args:
    resolution: 32
