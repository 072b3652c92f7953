"""The sweep: options, then a job for the model and for each baseline, a plan for each job, and its execution.

The package is not called `sweep`, because `diffprobe.sweep` is the function that users call.
"""
