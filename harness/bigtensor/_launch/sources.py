"""Reading source files as people have them."""

import codecs
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .._errors import UsageError

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_INCLUDE_BY_MACRO = re.compile(r"^[ \t]*#[ \t]*include[ \t]+\w", re.MULTILINE)

# Every file asked for in this process. A resumed run reuses no result whose files have changed.
# A folder stands for headers that cannot be listed.
files_read: set[Path] = set()


def read_source(path: Path) -> str:
    files_read.add(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read kernel source {str(path)!r}: {error.strerror}") from None
    # GBK before Latin-1, which accepts anything: the second byte of a GBK character can be a
    # backslash, and would join the next line to a comment.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16" if wide else "utf-8-sig", "gb18030", "latin-1"):
        try:
            text = data.decode(encoding)
            break
        except UnicodeDecodeError:
            continue
    return re.sub(r"\r+\n|\r", "\n", text).rstrip("\x1a\x00")


def source_line(file: str | None, line: int | None) -> str | None:
    try:
        return read_source(Path(file)).split("\n")[line - 1].strip() if file and line else None
    except (UsageError, IndexError):
        return None


def with_headers(path: Path, include_dirs: Iterable[Path]) -> dict[Path, str]:
    """The text of a source and of every header it reaches through these directories."""
    directories = list(include_dirs)
    texts: dict[Path, str] = {}
    pending = [path]
    while pending:
        current = pending.pop()
        if current in texts:
            continue
        texts[current] = read_source(current)
        for name in _INCLUDE.findall(texts[current]):
            for candidate in (directory / name for directory in (current.parent, *directories)):
                if candidate.is_file():
                    pending.append(candidate.resolve())
                    break
                if not candidate.exists():
                    files_read.add(candidate)  # once made, it would hide the header found later
    return texts


def hides_headers(texts: Mapping[Path, str]) -> bool:
    """Whether a macro names a header. If so, `files_read` is marked as incomplete."""
    folders = [path.parent for path, text in texts.items() if _INCLUDE_BY_MACRO.search(text)]
    files_read.update(folders)
    return bool(folders)


def from_file(path: Path, text: str) -> str:
    """Text that compilers attribute to `path`, wherever they read it from."""
    quoted = str(path).replace("\\", "\\\\").replace('"', '\\"')
    return f'#line 1 "{quoted}"\n{text}'


@contextmanager
def as_plain_utf8(texts: Mapping[Path, str]) -> Iterator[Callable[[Path], Path]]:
    """Gives the place where compilers, which read only UTF-8, should look for each path.

    If any file is in another encoding, that is a scratch tree with converted copies of them all,
    so that relative includes still meet.
    """
    if all(path.read_bytes() == text.encode() for path, text in texts.items()):
        yield lambda path: path
        return
    with tempfile.TemporaryDirectory() as scratch:

        def moved(path: Path) -> Path:
            return Path(scratch, path.relative_to(path.anchor))

        for path, text in texts.items():
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_text(from_file(path, text) + "\n", encoding="utf-8")
        yield moved
