"""The theory's own values, beside those measured on the optimal posterior."""

from diffprobe.metrics import CellMetric, Score
from diffprobe.metrics.uncertainty import exact
from diffprobe.results.table import Row, score_columns
from diffprobe.sweeps.job import SweepJob
from diffprobe.theory import Mixture


def closed_form_rows(job: SweepJob, mixture: Mixture) -> list[Row]:
    """A row for each level and input of the job at which one of its metrics knows a closed form."""
    rows = {}
    for measurement, planned in job.planned.items():
        metric = measurement.metric
        cell = measurement.cell
        if not isinstance(metric, CellMetric) or cell is None or cell.sigma is None:
            continue
        form = metric.closed_form(mixture, cell.sigma, cell.input == "noisy")
        if form is not None:
            origin = {"model": f"theory/{form.name}", "layer": None, "readout": None}
            row = planned.columns | origin | score_columns(Score(exact(form.value)))
            rows[measurement.setting, cell.sigma, cell.input] = row
    return list(rows.values())
