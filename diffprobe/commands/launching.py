"""Who starts a command's processes: torchrun, srun, or the command itself."""

import os
from typing import Any, NamedTuple

import torch

from diffprobe.errors import InputError, require_choice, require_positive
from diffprobe.runtime.devices import default_device, hardware_line
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.options import as_list


class Processes(NamedTuple):
    per_node: int = 1
    nodes: int = 1


def _by_torchrun() -> bool:
    return "LOCAL_WORLD_SIZE" in os.environ


def _by_srun() -> bool:
    """A job script and an interactive shell have the job's variables too, but they are one process."""
    is_shell = os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")
    return not (_by_torchrun() or is_shell) and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def torchrun_processes() -> Processes:
    """One process on one node, unless torchrun started this one. The tasks of srun may well be separate runs."""
    if not _by_torchrun():
        return Processes()
    per_node = int(os.environ["LOCAL_WORLD_SIZE"])
    return Processes(per_node, int(os.environ["WORLD_SIZE"]) // per_node)


def _srun_tasks() -> Processes:
    nodes = int(os.environ["SLURM_STEP_NUM_NODES"])
    return Processes(int(os.environ["SLURM_STEP_NUM_TASKS"]) // nodes, nodes)


def require_all_started(per_node: int, nodes: int) -> None:
    """Raises where Lightning would use fewer devices than were asked for, or wait for processes that never come."""
    if per_node * nodes > 1 and _by_srun() and (tasks := _srun_tasks()) != (per_node, nodes):
        raise InputError(
            f"srun started {tasks.per_node} tasks on each of {tasks.nodes} nodes, but devices is {per_node} and "
            f"num_nodes is {nodes}; they must be the same"
        )
    if _is_alone_in_slurm() and nodes > 1 and "NODE_RANK" not in os.environ:
        raise InputError(f"{nodes} nodes were asked for; start the command with srun, and one task for each device")


def _is_alone_in_slurm() -> bool:
    return "SLURM_NTASKS" in os.environ and not (_by_srun() or _by_torchrun())


def with_cluster_environment(given: Any = None) -> list[Any]:
    """Lightning's plugins. In any SLURM job, it would start no processes and would keep checkpoints of its own."""
    from lightning.fabric.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment

    plugins = [] if given is None else as_list(given)
    if _is_alone_in_slurm():
        plugins = [plugin for plugin in plugins if not isinstance(plugin, SLURMEnvironment)]
    if any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        return plugins
    if _by_srun():
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(_srun_tasks().per_node))  # Lightning insists on it
        plugins.append(SLURMEnvironment(auto_requeue=False))
    elif _is_alone_in_slurm():
        plugins.append(LightningEnvironment())
    return plugins


def launch(config: Any) -> Ranks:
    """Starts or joins the other processes. A single one does not wait for Lightning to be imported."""
    require_choice("accelerator", config.accelerator, ("auto", "cpu", "cuda"))
    require_positive(devices=config.devices, num_nodes=config.num_nodes)
    started = torchrun_processes()
    devices = config.devices or started.per_node
    nodes = config.num_nodes or started.nodes
    require_all_started(devices, nodes)
    device = torch.device("cpu") if config.accelerator == "cpu" else default_device()
    if "cuda" in (config.accelerator, device.type) and devices > torch.cuda.device_count():
        raise InputError(f"{devices} GPUs were asked for, and there are {torch.cuda.device_count()}")
    if devices * nodes == 1:
        return Ranks(device)
    from lightning.fabric import Fabric

    plugins = with_cluster_environment()
    fabric = Fabric(accelerator=device.type, strategy="ddp", devices=devices, num_nodes=nodes, plugins=plugins)
    fabric.launch()
    return Ranks(fabric.device, fabric.global_rank, fabric.world_size)


def announce(ranks: Ranks, precision: str) -> None:
    if ranks.is_writer:
        print(hardware_line(ranks.device, ranks.world, precision), flush=True)
