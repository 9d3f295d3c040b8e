"""Plots for the pages, drawn without pyplot, so with no window and no global figure."""

import base64
import io
import warnings
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.text import Text

INK, MUTED, RULE, ACCENT, WARM = "#1c2430", "#5d6877", "#dfe3e8", "#1f6f8b", "#b4532a"
"""The colours of base.html."""
PALE = "#a3adba"
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "conceptdet", "text.parse_math": False}


def figure(width: float = 9.6, height: float = 3.6) -> Figure:
    """An empty figure, in inches; the default width fills the page."""
    return Figure(figsize=(width, height), layout="constrained")


def svg(figure: Figure, description: str = "Plot") -> Markup:
    """The figure in the page's style, as an `<img>`, inside which SVG can neither run nor fetch.

    All text is drawn as it is written, never as mathematics, so a logarithmic axis needs a plain
    formatter, such as `axis.set_major_formatter("{x:g}")`.
    """
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(RULE)
        axes.tick_params(which="both", color=RULE, labelcolor=INK)
    drawn = io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib need not have.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for text in figure.findobj(Text):
            text.set_parse_math(False)
        figure.savefig(drawn, format="svg", metadata={"Date": None}, transparent=True)
    return Markup('<img class="plot" alt="{}" src="data:image/svg+xml;base64,{}">').format(
        description, base64.b64encode(drawn.getvalue()).decode()
    )
