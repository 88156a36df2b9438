"""Assignment of files to the train, valid and test splits by their names."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.text_files import get_format_suffix, strip_compression_suffix

_SPLIT_PATTERNS = {
    "train": "train|training",
    "valid": "valid|validation|val|dev",
    "test": "test|testing",
}
SPLITS = tuple(_SPLIT_PATTERNS)
_HIDDEN_PREFIXES = (".", "~$")  # Excel keeps the lock file `~$a.xlsx` beside an open `a.xlsx`


def find_files_by_stem(directory: Path, suffixes: Sequence[str], pattern: str) -> list[Path]:
    """Find the files of a directory by name, excluding hidden files.

    Args:
        directory: The directory to list, without recursion.
        suffixes: The accepted lower-case format suffixes. A compression suffix may follow.
        pattern: A regular expression for the whole lower-case file name without its suffixes.

    Returns:
        The sorted paths.
    """
    return _match_stems(_list_files(directory, suffixes), pattern)


def find_split_files(directory: Path, suffixes: Sequence[str]) -> dict[str, list[Path]]:
    """Find the files of a directory that are named after a split.

    Args:
        directory: The directory to list, without recursion.
        suffixes: The accepted lower-case format suffixes. A compression suffix may follow.

    Returns:
        The sorted candidates for each of `SPLITS`, which may be none.
    """
    paths = _list_files(directory, suffixes)
    return {split: _match_split(paths, split) for split in SPLITS}


def group_files_by_split(
    sources: Sequence[InputFile], list_files: Callable[[Path], Mapping[str, Path]]
) -> list[dict[str, InputFile]]:
    """Assign the files of several sources to splits.

    If one source is a file named as train, then each file named after a split is that split.

    Args:
        sources: Files and directories.
        list_files: Returns the files, by split, of any other source.

    Returns:
        For each source, its files by split. They keep the source's options.
    """
    splits = [_infer_split(source.path) for source in sources]
    groups = []
    for source, split in zip(sources, splits, strict=True):
        paths = {split: source.path} if split and "train" in splits else list_files(source.path)
        groups.append({key: source.with_path(path) for key, path in paths.items()})
    return groups


def _list_files(directory: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the sorted files that are not hidden and have one of the format `suffixes`."""
    paths = [
        path for path in sorted(directory.iterdir()) if path.is_file() and not path.name.startswith(_HIDDEN_PREFIXES)
    ]
    return [path for path in paths if get_format_suffix(path) in suffixes]


def _match_stems(paths: Sequence[Path], pattern: str) -> list[Path]:
    """Return the paths whose lower-case name, without suffixes, matches `pattern`."""
    return [path for path in paths if re.fullmatch(pattern, strip_compression_suffix(path).stem.lower())]


def _match_split(paths: Sequence[Path], split: str) -> list[Path]:
    """Return the paths named like `train.txt`, or else those named like `wordnet-train.txt`."""
    pattern = _SPLIT_PATTERNS[split]
    return _match_stems(paths, pattern) or _match_stems(paths, rf".*[-_. ](?:{pattern})")


def _infer_split(path: Path) -> str | None:
    """Return the split that a file is named after. A directory has none."""
    if path.is_dir():
        return None
    return next((split for split in SPLITS if _match_split([path], split)), None)
