"""What all the figures share: fonts, colours, panels, and users' text kept as text."""

import textwrap
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import wraps

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib import font_manager
from matplotlib.figure import Figure

from ..errors import DataError
from ..rendering import LETTERS_TO_AN_INCH, PHONE_INCHES, legend_below

# Okabe and Ito's colours, which survive colour blindness, and then Matplotlib's for larger mixtures.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b"]
_COLOURS += [mpl.colors.to_hex(mpl.colormaps["tab20b"](i % 20)) for i in range(0, 140, 7)]
_MARKERS = "osD^v<>PX*"
N_MARKERS = len(_MARKERS)
MOST_LINEAR_STEPS = 60  # a longer climb gets a logarithmic axis
_WIDER_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans",
    "Arial Unicode MS",
)

narrow = ContextVar("narrow", default=False)  # set while drawing for a phone
for_files = ContextVar("for_files", default=False)  # set while drawing figures that pyplot need not know of


class _Figure(Figure):
    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        plt.close(self)  # a notebook shows it as the cell's value, and must not show it again as an open one
        return {}


def styled[**P, R](draw: Callable[P, R]) -> Callable[P, R]:
    """Draw in the package's style, with any installed font that has the glyphs the user's own lacks."""

    @wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        fallbacks = sorted(set(_WIDER_FONTS) & set(font_manager.get_font_names()))
        settings = {
            "font.family": [*mpl.rcParams["font.family"], *fallbacks],
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": "medium",
            "axes.titleweight": "bold",
            "axes.titley": 1,  # or each drawing measures the ticks, in case some are on top
            "figure.constrained_layout.h_pad": 0.1,
            "axes.formatter.useoffset": False,
            "legend.frameon": False,
            "text.usetex": False,
            "text.parse_math": True,
        }
        with mpl.rc_context(settings):  # type: ignore[arg-type]  # its keys are typed as literals
            return draw(*args, **kwargs)

    return wrapper


def blank(inches: tuple[float, float]) -> Figure:
    """A figure with no axes yet."""
    if for_files.get():
        return Figure(inches, layout="constrained")
    return plt.figure(figsize=inches, layout="constrained", FigureClass=_Figure)


def panels(
    n: int, size: tuple[float, float], across: int = 3, projection: str | None = None
) -> tuple[Figure, list]:
    """A figure of `n` axes, each of this `size` in inches, in even rows of at most `across`."""
    n_rows = -(-n // across)
    n_columns = -(-n // n_rows)
    inches = (PHONE_INCHES if narrow.get() else max(n_columns * size[0], 6), n_rows * size[1] + 0.5)
    figure = blank(inches)
    return figure, [figure.add_subplot(n_rows, n_columns, i + 1, projection=projection) for i in range(n)]


def legend(figure: Figure, handles: Mapping[str, object], across: int = 4) -> None:
    """One legend below all the panels."""
    labels = [f" {label}" for label in handles]  # Matplotlib hides a label that starts with an underscore
    legend_below(figure, list(handles.values()), labels, across)


def caption(figure: Figure, words: str) -> None:
    """How to read the figure, above all the panels."""
    room = int(LETTERS_TO_AN_INCH * figure.get_figwidth())
    figure.suptitle(textwrap.fill(words, room, break_on_hyphens=False), fontsize="medium")


def take_caption(figure: Figure) -> str:
    """Remove the caption from the figure, and give its words."""
    words = " ".join(figure.get_suptitle().split())
    figure.suptitle("").set_in_layout(False)
    return words


def text(name: object, most: int = 26) -> str:
    """A user's name for something, shortened and never read as mathematics."""
    full = str(name)
    return (full if len(full) <= most else full[: most - 1] + "…").replace("$", r"\$")


def colour(k: int) -> str:
    """The colour of cluster or series `k`."""
    return _COLOURS[k % len(_COLOURS)]


def marker(k: int) -> str:
    """Its marker, so that colour is not all that tells it apart."""
    return _MARKERS[k % len(_MARKERS)]


def require(result: object, kind: type, maker: str) -> None:
    """Refuse the wrong kind of result."""
    if not isinstance(result, kind):
        raise DataError(f"This plot takes the result of {maker}, not a {type(result).__name__}.")
