"""What file servers, operating systems and cameras keep among photos: thumbnails, bins and snapshots."""

import re

_SYSTEM_NAME = re.compile(
    r"""
      @eaDir | \#recycle | \#snapshot | @sharebin                         # Synology, Asustor
    | \.?@__thumb | @Recycle | @Recently-Snapshot | @Transcode            # QNAP
    | \.recycle | \.snapshots? | ~snapshot | \.zfs | \.wdmc | \.stversions  # other servers, Syncthing
    | \$RECYCLE\.BIN | (?-i:RECYCLER) | System\ Volume\ Information       # Windows
    | __MACOSX | \.AppleDouble | Network\ Trash\ Folder | \.Trashes       # macOS
    | \.Trash(-\d+)? | \.thumbnails | lost\+found                         # Linux, Android
    | THMBNL | .+\.THM | .+\.lrdata                                       # camcorders, Lightroom
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_clutter(name: str) -> bool:
    """Whether a search for photos passes over the file or folder of this name."""
    return name.startswith(".") or is_system_name(name)


def is_system_name(name: str) -> bool:
    """Unlike a folder that is only hidden, such as ~/.local, it never has the user's own photos below it."""
    return bool(_SYSTEM_NAME.fullmatch(name))
