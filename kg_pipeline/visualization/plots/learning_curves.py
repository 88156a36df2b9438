"""Learning curves."""

from pathlib import Path

import polars as pl

from kg_pipeline.io.atomic import write_atomically

_AXIS_LABELS = {"loss": "Training loss", "valid_mrr": "Validation MRR", "valid": "Validation score"}
_MAX_MARKED_EPOCHS = 40


def save_learning_curve(history: pl.DataFrame, best_epoch: int, title: str, path: Path) -> None:
    """Write a training history as CSV, and beside it a PNG plot of the loss and of any validation score.

    Args:
        history: One row for each epoch: `epoch`, `loss`, and optionally `valid_mrr` or `valid`. If it has a column
            `model`, each model gets a line.
        best_epoch: The epoch whose weights were kept.
        title: The plot's title.
        path: The CSV file. The plot's path has the suffix `.png` instead.
    """
    with write_atomically(path) as temp_csv_path, write_atomically(path.with_suffix(".png")) as temp_plot_path:
        history.write_csv(temp_csv_path)
        _save_plot(history, best_epoch, title, temp_plot_path)


def _save_plot(history: pl.DataFrame, best_epoch: int, title: str, path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, so it is deferred until training has ended
    from matplotlib.ticker import MaxNLocator

    if "model" not in history:
        history = history.with_columns(model=pl.lit(title))
    columns = [column for column in _AXIS_LABELS if column in history and history[column].count()]
    figure = Figure(figsize=(4.2 * len(columns), 3.2), dpi=130, layout="constrained")
    figure.suptitle(title)
    for axes, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
        for (model,), stage in history.drop_nulls(column).group_by("model", maintain_order=True):
            marker = "." if len(stage) <= _MAX_MARKED_EPOCHS else ""
            axes.plot(stage["epoch"], stage[column], marker=marker, label=model)
        axes.axvline(best_epoch, color="0.5", linestyle=":", label="kept")
        axes.set(xlabel="Epoch", ylabel=_AXIS_LABELS[column])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, format="png")
