"""Files that are cut short where pyreadstat does not notice: it would lose rows, or value labels."""

import mmap
import struct
from pathlib import Path

_RECORD = 80
#: The bytes of Stata's byte, int, long, float and double. Any other type's number is the length of a text.
_STATA_WIDTHS = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}


def transport_is_whole(path: Path, row_length: int) -> bool:
    """A transport file does not count its rows. After the last it has blanks, up to a whole record."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = content.find(b"HEADER RECORD*******OBS")
        if len(content) % _RECORD or header < 0 or not row_length:
            return False
        left_over = (len(content) - header - _RECORD) % row_length
        return not content[len(content) - left_over :].strip(b" ")


def stata_is_whole(path: Path) -> bool:
    """A Stata file ends with its value labels, and from Stata 13 on with a tag after them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[:1] == b"<":
            return content.rfind(b"</stata_dta>") >= 0
        try:
            return content[0] not in (113, 114, 115) or _end_of_labels(content) == len(content)
        except struct.error:
            return False


def _end_of_labels(content: mmap.mmap) -> int:
    """Where a file of Stata 8 to 12 should end, by the layout that Stata's `help dta` gives."""
    order = ">" if content[1] == 1 else "<"
    variables, rows = struct.unpack_from(f"{order}HI", content, 4)
    types = 109  # their place, after the header
    row_length = sum(_STATA_WIDTHS.get(kind, kind) for kind in content[types : types + variables])
    # Each variable's type, name, place in the sort order, format, name of its value labels, and label.
    end = types + 2 + variables * (1 + 33 + 2 + (12 if content[0] == 113 else 49) + 33 + 81)
    kind = 1
    while kind:  # the expansion fields, of which the last is of kind 0
        kind, length = struct.unpack_from(f"{order}BI", content, end)
        end += 5 + length
    end += rows * row_length
    while end < len(content):
        end += 40 + struct.unpack_from(f"{order}I", content, end)[0]
    return end
