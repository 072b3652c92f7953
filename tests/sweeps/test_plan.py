from helpers import small_denoiser, toy_arrays
from hypothesis import given
from hypothesis import strategies as st

from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.plan import make_plan
from diffprobe.sweeps.planner import Planner


def planned(**options):
    job = Planner(toy_arrays(), SweepOptions(check_convention=False, **options), Ranks()).plan(small_denoiser()).main
    return make_plan(list(job.planned), job.grid, job.context)


def test_planning_extracts_nothing(passes):
    plan = planned(sigmas=[0.1, 1], metrics=["icr", "generalization_score"], icr_size=50, icr_views=3, samples=7)
    assert plan.sample_count == 2 * 3 * 50 + 7 and passes == [2]  # ICR asks for the layer's width


def test_a_reference_level_is_kept_only_as_long_as_it_is_read():
    plan = planned(sigmas=[0.1, 0.5, 1], metrics=["probe_accuracy", "swd"], reference_sigma=0.5)
    new = [[(each.split.role, each.sigma) for each in stage.new_passes] for stage in plan.stages]
    assert new == [[("train", 0.1), ("test", 0.1), ("test", 0.5)], [("train", 0.5)], [("train", 1), ("test", 1)]]
    assert [[each.sigma for each in stage.finished] for stage in plan.stages] == [[0.1, 0.1], [0.5], [0.5, 1, 1]]


@given(
    st.lists(st.sampled_from(["probe_accuracy", "ensemble_accuracy", "csnr", "swd", "icr"]), min_size=1, unique=True),
    st.lists(st.sampled_from([0.01, 0.06, 0.3, 2.0]), min_size=1, unique=True),
    st.sampled_from([["clean"], ["clean", "noisy"]]),
)
def test_every_task_finds_its_arrays_and_no_pass_runs_twice(metrics, sigmas, inputs):
    plan, held, ran = planned(metrics=metrics, sigmas=sigmas, inputs=inputs, readouts=["mean", "max"]), {}, []
    for stage in plan.stages:
        held |= stage.new_passes
        ran += stage.new_passes
        assert all(task.cell.outlet in held[each] for task in stage.tasks for each in task.passes)
        for each in stage.finished:
            del held[each]
    scored = [task.measurement for stage in plan.stages for task in stage.tasks]
    assert not held and len(ran) == len(set(ran)) and len(scored) == len(set(scored))
    assert all(member in scored for curve in plan.curves for member in curve.members)
