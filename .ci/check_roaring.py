"""Checks the bitshelf binary against CRoaring (pyroaring) on other people's files.

Usage: check_roaring.py BITSHELF DATA, where DATA holds roaring-spec/ (the reference files of
RoaringFormatSpec) and real-bitmaps.tar.gz (CRoaring's benchmarks/realdata).
"""

import subprocess
import sys
import tarfile
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from pyroaring import BitMap, BitMap64

SPEC_32 = [*range(0, 100_000, 1000), *range(300_000, 600_000, 3), *range(700_000, 800_000)]
SPEC_BUCKET = [
    *range(0x9001),
    *range(0xA000, 0x10001),
    0x20000,
    0x20005,
    *range(0x80000, 0x90000, 2),
]
SPEC_FILES = {
    "bitmapwithruns.bin": SPEC_32,
    "bitmapwithoutruns.bin": SPEC_32,
    "bitmap64.bin": [*range(0, 65536, 2), *range(2**32, 2**32 + 10**6), 2**48],
    "portable_bitmap64.bin": SPEC_BUCKET + [2**32 + value for value in SPEC_BUCKET],
}

Run = Callable[..., bytes]


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{what}: found {found!s:.200}, wanted {wanted!s:.200}")


def check_contents(run: Run, expr: str, values: Iterable[int]) -> None:
    """The count, the listing and each export that can hold the values."""
    wanted = BitMap64(values)
    expect(f"count {expr}", int(run("count", expr)), len(wanted))
    expect(f"list {expr}", [int(line) for line in run("list", expr).split()], list(wanted))
    wide = BitMap64.deserialize(run("export", expr, "-", "--as", "roaring64"))
    expect(f"roaring64 of {expr}", wide, wanted)
    if not wanted or wanted.max() < 2**32:
        narrow = BitMap.deserialize(run("export", expr, "-", "--as", "roaring32"))
        expect(f"roaring32 of {expr}", narrow, BitMap(wanted))


def check_spec_files(run: Run, folder: Path) -> None:
    for name, values in SPEC_FILES.items():
        run("load", name, folder / name, "--as", "roaring64" if "64" in name else "roaring32")
        check_contents(run, name, values)


def load_real_bitmaps(run: Run, archive: Path) -> dict[str, dict[str, BitMap]]:
    """Every second set goes in as text, and the others as a file that CRoaring wrote."""
    families: dict[str, dict[str, BitMap]] = defaultdict(dict)
    with tarfile.open(archive) as tar:
        for index, member in enumerate(tar):
            file = tar.extractfile(member)
            if file is None:
                continue
            text = file.read()
            bitmap = BitMap(map(int, text.split(b",")), optimize=True)
            family = Path(member.name).parent.name
            key = f"{family}:{len(families[family]):03}"
            families[family][key] = bitmap
            if index % 2:
                count = run("set", key, "-", stdin=text)
            else:
                count = run("load", key, "-", "--as", "roaring32", stdin=bitmap.serialize())
            expect(f"loading {member.name}", int(count), len(bitmap))
    return families


def check_family(run: Run, family: str, sets: dict[str, BitMap]) -> None:
    glob, bitmaps = f"{family}:*", list(sets.values())
    holders = Counter(value for bitmap in bitmaps for value in bitmap)
    check_contents(run, f"any({glob})", BitMap.union(*bitmaps))
    check_contents(run, f"all({glob})", BitMap.intersection(*bitmaps))
    check_contents(run, f"atleast(2, {glob})", (v for v, n in holders.items() if n >= 2))
    check_contents(run, f"exactly(1, {glob})", (v for v, n in holders.items() if n == 1))

    rows = run("pairwise", glob, "--format", "csv").decode().split()[1:]
    expect("pairwise rows", len(rows), len(sets) ** 2)
    for a, b, count in (row.split(",") for row in rows):
        expect(f"{a} & {b}", int(count), sets[a].intersection_cardinality(sets[b]))

    largest = sorted(sets, key=lambda key: len(sets[key]))[-9:]
    for a, b, c in zip(largest[::3], largest[1::3], largest[2::3], strict=True):
        check_contents(run, f"({a} ^ {b}) - {c}", (sets[a] ^ sets[b]) - sets[c])


def main(binary: str, data: str) -> None:
    with tempfile.TemporaryDirectory() as database:

        def run(*arguments: str | Path, stdin: bytes = b"") -> bytes:
            command = [binary, "--db", database, *arguments]
            return subprocess.check_output(command, input=stdin)

        check_spec_files(run, Path(data, "roaring-spec"))
        families = load_real_bitmaps(run, Path(data, "real-bitmaps.tar.gz"))
        expect("sets", [len(sets) for sets in families.values()], [200, 200])
        for family, sets in families.items():
            check_family(run, family, sets)
        run("verify")
    print("bitshelf agrees with CRoaring on 4 reference files and 400 real bitmaps")


if __name__ == "__main__":
    main(*sys.argv[1:])
