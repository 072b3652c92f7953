"""Every hand-written kernel, patch and private attribute of another library that diffprobe relies on.

Each one either gains a tenth of a whole command or prevents a wrong result, and its docstring says which.
`python -m benchmarks --jobs workarounds` measures the gains again.
"""
