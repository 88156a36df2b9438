"""Detection of a text file's character encoding."""

import logging
from functools import lru_cache

import chardet

logger = logging.getLogger(__name__)

SAMPLE_BYTES = 1 << 20

_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
# These are candidates only so that they are not detected as Windows-1252. On a few labels, chardet confuses them with
# each other. mac-roman is Excel's "CSV (Macintosh)".
_REJECTED_ENCODINGS = (
    "cp1250",
    "cp1251",
    "cp1253",
    "cp1254",
    "cp1256",
    "cp932",
    "cp949",
    "gb18030",
    "big5",
    "mac-roman",
)
# Relative to the best candidate's confidence. Names from several Western languages fit no single language model well.
_MIN_RELATIVE_CONFIDENCE = 0.6


@lru_cache(maxsize=4)  # a reader may open its file several times, and should warn once
def detect_encoding(path: str, content: bytes, default: str | None) -> str:
    """Select the codec for a file, with a warning if it is Windows-1252.

    Args:
        path: The file's path, for the warning.
        content: The first bytes of the file, or its first block that is not ASCII.
        default: The user's encoding, for a file that is not Unicode.

    Returns:
        A Unicode codec, else `default`, else cp1252. For any other text it is utf-8, on which decoding then fails.
    """
    sample = content
    if b"\0" not in content:  # ASCII lines are no evidence, but dropping them would misalign UTF-16 and UTF-32
        sample = b"".join(line for line in content.splitlines(keepends=True) if not line.isascii())
    candidates = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=SAMPLE_BYTES,
        compat_names=False,
        include_encodings=(*_UNICODE_ENCODINGS, "cp1252", *_REJECTED_ENCODINGS),
        no_match_encoding=None,
        empty_input_encoding=None,
    )
    best_encoding = candidates[0]["encoding"]
    if best_encoding in _UNICODE_ENCODINGS:
        return best_encoding
    if default:
        return default
    # Related code pages agree on most accents, so the decoded text is compared, and not the codec's name.
    min_confidence = _MIN_RELATIVE_CONFIDENCE * candidates[0]["confidence"]
    encodings = [candidate["encoding"] for candidate in candidates if candidate["confidence"] >= min_confidence]
    text = sample.decode("cp1252", "replace")
    is_windows_1252 = any(sample.decode(encoding, "replace") == text for encoding in encodings if encoding)
    is_partly_utf8 = not sample.decode("utf-8", "ignore").isascii()  # Windows-1252 would corrupt that part
    if not is_windows_1252 or is_partly_utf8:
        return "utf-8"
    example = text.splitlines()[0]
    logger.warning(f"{path} is read as Windows-1252, as in {example[:80]!r}. If that is wrong, give --encoding.")
    return "cp1252"
