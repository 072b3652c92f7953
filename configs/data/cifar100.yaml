# An overlay: --config cifar10/edm --config data/cifar100
data:
  class_path: CIFAR100
