"""What is to be drawn, with every decision about the data already made."""

from dataclasses import dataclass, field

from deskhand.tools.chart.columns import Array

#: More points than this hide each other, so a scatter chart shows their density.
MAX_POINTS = 20_000


@dataclass(slots=True, kw_only=True)
class Plot:
    """One chart.

    Attributes:
        subject: Such as "sales by month".
        x: Numbers or dates; places in `labels` if there are any; a histogram's bin edges.
        series: Each one's name and values, with NaN where a value is missing.
        notes: Whatever was changed or left out. Both the model and the picture get these.
    """

    kind: str
    subject: str
    x_name: str
    y_name: str
    x: Array
    series: list[tuple[str, Array]]
    labels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
