"""Usage: extract_locales.py ARCHIVE FOLDER

Writes each UTF-8 locale of glibc's archive, which is over 200 MB, as a folder of a few links.
Nearly all of that size is character tables and sort orders. So every locale takes the first
from C.utf8, which must be in FOLDER, and the second from en_US.
"""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

# In the order of a locale's record. LC_ALL has a place there, and no data.
CATEGORIES = [
    *("LC_CTYPE", "LC_NUMERIC", "LC_TIME", "LC_COLLATE", "LC_MONETARY", "LC_MESSAGES", "LC_ALL"),
    *("LC_PAPER", "LC_NAME", "LC_ADDRESS", "LC_TELEPHONE", "LC_MEASUREMENT", "LC_IDENTIFICATION"),
]
RECORD_BYTES = 4 + 8 * len(CATEGORIES)

Spans = dict[str, tuple[int, int]]


def read_locales(archive: bytes) -> Iterator[tuple[str, Spans]]:
    """Gives each locale's name, and the offset and length of each of its categories."""
    table, _, places = struct.unpack_from("<3I", archive, 8)
    for _, name, record in struct.iter_unpack("<3I", archive[table : table + 12 * places]):
        if record != 0:
            spans = struct.iter_unpack("<2I", archive[record + 4 : record + RECORD_BYTES])
            text = archive[name : archive.index(0, name)].decode()
            yield text, dict(zip(CATEGORIES, spans, strict=True))


def main(archive: bytes, folder: Path) -> None:
    locales = {name: spans for name, spans in read_locales(archive) if ".utf8" in name}
    locales.pop("C.utf8", None)
    written: dict[tuple[int, int], str] = {}
    for name, spans in sorted(locales.items()):
        (folder / name).mkdir()
        (folder / name / "LC_CTYPE").symlink_to("../C.utf8/LC_CTYPE")
        spans["LC_COLLATE"] = locales["en_US.utf8"]["LC_COLLATE"]
        for category, (offset, length) in spans.items():
            if category in ("LC_CTYPE", "LC_ALL"):
                continue
            path = folder / name / category
            if first := written.get((offset, length)):
                path.symlink_to(f"../{first}/{category}")
            else:
                path.write_bytes(archive[offset : offset + length])
                written[offset, length] = name


if __name__ == "__main__":
    main(Path(sys.argv[1]).read_bytes(), Path(sys.argv[2]))
