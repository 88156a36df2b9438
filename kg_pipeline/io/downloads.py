"""Datasets that are downloaded and extracted into the cache directory at their first use."""

import json
import logging
import shutil
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from tqdm.utils import CallbackIOWrapper

from embeddings.utils.errors import InputError
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.atomic import write_atomically
from kg_pipeline.io.cache import get_cache_directory
from kg_pipeline.io.checksums import compute_sha256
from kg_pipeline.io.json_files import save_json

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteArchive:
    """A tar archive that contains a dataset.

    Attributes:
        urls: Mirrors of the archive, in order of preference.
        sha256: The archive's hexadecimal digest.
        members: The paths of the dataset's files in the archive. Their file names are distinct.
    """

    urls: tuple[str, ...]
    sha256: str
    members: tuple[str, ...]


def fetch_dataset(name: str, archive: RemoteArchive) -> Path:
    """Download and extract a dataset, unless it is in the cache directory.

    Args:
        name: The dataset's name, which also names its directory.
        archive: The archive that contains its files.

    Returns:
        The dataset's file if it has one, and otherwise the directory of its files.

    Raises:
        InputError: If every mirror fails, or the cache directory cannot be written.
    """
    directory = get_cache_directory() / "datasets" / name
    destinations = {member: directory / PurePosixPath(member).name for member in archive.members}
    paths = list(destinations.values())
    manifest_path = directory.with_name(f"{name}.sizes.json")
    if not _is_extracted(paths, manifest_path):
        try:
            _extract_members(_download_archive(name, archive), destinations)
            save_json(manifest_path, _get_file_sizes(paths))
        except OSError as error:
            raise InputError(
                f"Cannot store {name} ({error}). Set KG_PIPELINE_CACHE to a writable directory with free space."
            ) from error
    return directory if len(paths) > 1 else paths[0]


def _is_extracted(paths: Sequence[Path], manifest_path: Path) -> bool:
    """Check that the files exist with their recorded sizes: a truncated one would load as a smaller dataset."""
    if not all(map(Path.is_file, paths)):
        return False
    try:
        expected_sizes = json.loads(manifest_path.read_bytes())
    except (FileNotFoundError, ValueError):
        return True  # the user may have copied the files there
    if expected_sizes != _get_file_sizes(paths):
        logger.warning(f"The files in {paths[0].parent} have changed, so they are extracted again.")
        return False
    return True


def _get_file_sizes(paths: Sequence[Path]) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in paths}


def _download_archive(name: str, archive: RemoteArchive) -> Path:
    """Return the path of a verified copy of the archive, from the cache or the first mirror that serves it."""
    import pooch  # imports requests, which reading a local file does not need
    import requests

    pooch.get_logger().setLevel(logging.WARNING)
    path = get_cache_directory() / "downloads" / PurePosixPath(urlsplit(archive.urls[0]).path).name
    if path.is_file() and compute_sha256(path) == archive.sha256:
        return path
    for url in archive.urls:
        logger.info(f"Downloading {name} from {url}")
        try:
            # pooch never deletes the temporary file of a killed download. `write_atomically` does.
            with write_atomically(path) as temp_path, create_progress_bar(f"Downloading {path.name}", 1, "B") as bar:
                bar.unit_scale = True
                downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=_CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)
                pooch.retrieve(url, f"sha256:{archive.sha256}", temp_path.name, temp_path.parent, downloader=downloader)
        except requests.RequestException as error:
            cause = f"{type(error).__name__} from {urlsplit(url).netloc}"
        except ValueError:
            cause = "the downloaded file has the wrong checksum"
        else:
            return path
    if path.exists():
        cause += "; the cached copy has the wrong checksum"
    raise InputError(
        f"Cannot download {name} ({cause}). Fetch {archive.urls[0]} manually "
        f"(sha256 {archive.sha256}), save it as {path} and run again."
    )


def _extract_members(archive_path: Path, destinations: Mapping[str, Path]) -> None:
    """Write each member to its destination, in one pass. `pooch.Untar` needs two, and reports no progress."""
    logger.info(f"Extracting {archive_path}.")
    pending = dict(destinations)
    with (
        archive_path.open("rb") as file,
        create_progress_bar(f"Extracting {archive_path.name}", archive_path.stat().st_size, "B") as bar,
        tarfile.open(fileobj=CallbackIOWrapper(bar.update, file), mode="r|*") as tar,
    ):
        for member in tar:
            path = pending.pop(member.name.removeprefix("./"), None)
            if path and (content := tar.extractfile(member)):
                with write_atomically(path) as temp_path, temp_path.open("wb") as temp_file:
                    shutil.copyfileobj(content, temp_file)
            if not pending:
                return
    raise InputError(f"{archive_path} does not contain {', '.join(pending)}. Extract it, and give the dataset's path.")
