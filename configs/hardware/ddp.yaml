# An overlay: every GPU of this machine, or of each node under torchrun.
trainer:
  strategy: ddp
  devices: auto
