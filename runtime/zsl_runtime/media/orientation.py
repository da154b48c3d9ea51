"""How a stored picture is turned or mirrored to stand upright."""

from typing import TypeVar

from PIL import ExifTags, Image

Turn = Image.Transpose | None
Number = TypeVar("Number", int, float)

# By EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# By a flip's bits, as LibRaw has them: it reverses the stored columns, then the rows, then swaps the axes.
REVERSES_COLUMNS, REVERSES_ROWS, SWAPS_AXES = 1, 2, 4
TURNS_BY_FLIP = [TURNS.get(orientation) for orientation in (1, 2, 4, 3, 5, 8, 6, 7)]
_INVERSES: dict[Turn, Turn] = {TURNS[6]: TURNS[8], TURNS[8]: TURNS[6]}  # the others undo themselves


def exif_turn(image: Image.Image) -> Turn:
    try:
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a photo whose metadata is broken
        return None


def turned(image: Image.Image, turn: Turn) -> Image.Image:
    return image if turn is None else image.transpose(turn)


def turned_size(size: tuple[int, int], turn: Turn) -> tuple[int, int]:
    return size[::-1] if TURNS_BY_FLIP.index(turn) & SWAPS_AXES else size


def stored_box(
    upright: tuple[Number, Number, Number, Number], stored_size: tuple[int, int], turn: Turn
) -> tuple[Number, Number, Number, Number]:
    """Where a box of the upright picture lies before the turn."""
    left, top, right, bottom = upright
    (width, height), flip = stored_size, TURNS_BY_FLIP.index(turn)
    if flip & SWAPS_AXES:
        left, top, right, bottom = top, left, bottom, right
    if flip & REVERSES_COLUMNS:
        left, right = width - right, width - left
    if flip & REVERSES_ROWS:
        top, bottom = height - bottom, height - top
    return left, top, right, bottom


def upright_box(stored: tuple[float, float, float, float], turn: Turn) -> tuple[float, float, float, float]:
    """The reverse of `stored_box`, for corners that are fractions of the picture."""
    return stored_box(stored, (1, 1), _INVERSES.get(turn, turn))
