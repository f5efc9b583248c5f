"""One self-contained HTML file from a template and matplotlib figures."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from nextstate.core.files import write_atomically

# Okabe and Ito's palette, which people with colour blindness can tell apart.
BLUE, RED, AMBER, GREEN, GREY = "#0072b2", "#d55e00", "#e69f00", "#009e73", "#777777"

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "font.size": 10,
    "legend.frameon": False,
    "text.parse_math": False,  # a joint's name may hold a dollar sign
}


def new_figure(width: float = 9.0, height: float = 3.4) -> Figure:
    """A figure in the reports' style, sized in inches."""
    matplotlib.rcParams.update(_STYLE)
    return Figure(figsize=(width, height), layout="constrained")


def with_legend(figure: Figure) -> Figure:
    """Name the first panel's lines above the figure, each name once."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))
    figure.legend(by_label.values(), by_label.keys(), loc="outside upper center", ncols=4)
    return figure


def plain_log_ticks(axes: Axes) -> None:
    """A logarithmic axis writes its powers as mathematics, which the reports' style turns off."""
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1.0,) if high > 50 * low else (1.0, 2.0, 5.0)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def data_uri(figure: Figure) -> str:
    """A figure as the ``src`` of an image."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        # Letters that the font lacks are drawn as boxes. The page's tables spell the names out.
        warnings.filterwarnings("ignore", "Glyph .* missing from|.* does not support .* natively")
        figure.savefig(image, format="png", dpi=140)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def write_page(path: Path, template: str, **values: object) -> None:
    """Fill a template of ``templates/``, which extends ``base.html``. All values are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["image"] = data_uri
    write_atomically(path, environment.get_template(template).render(**values))
