"""Every hand-written kernel, patch and private attribute of another library that diffprobe relies on.

Each one prevents a wrong result, or saves a tenth of a whole command's time or memory. Its docstring says which.
`python -m benchmarks --jobs workarounds` measures the gains again.
"""
