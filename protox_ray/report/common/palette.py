"""Colours that stay apart for colour-blind readers. None is ever the only cue."""

INK, MUTED, LINE, RULE, PAPER = "#1b2430", "#566170", "#a9b2be", "#d5dae1", "#ffffff"
ACCENT, WARNING, WASH = "#0b5cad", "#b8480a", "#f5f7f9"
MARK = "#ff28a0"  # what a map marks in a picture

# Okabe and Ito's set, with more from Paul Tol's muted one for games that have many actions.
# Their green is lightened here: to a tritanope it is close to their blue.
_ACTIONS = (
    *("#0072b2", "#e69f00", "#1aa876", "#cc79a7", "#56b4e9", "#d55e00", "#332288"),
    *("#f0e442", "#882255", "#44aa99", "#999933", "#aa4499", "#117733", "#cc6677"),
    *("#88ccee", "#ddcc77", "#777777", "#222222"),
)
_MARKERS = "os^DvP<X>"

# From a continuous action's lowest value to its highest.
CONTINUOUS = ("#0072b2", "#f4f4f2", "#e08a00")


def colour_of(action: int) -> str:
    """The colour of the action at this position."""
    return _ACTIONS[action % len(_ACTIONS)]


def marker_of(action: int) -> str:
    return _MARKERS[action % len(_MARKERS)]
