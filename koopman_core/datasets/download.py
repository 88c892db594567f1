"""Find a pinned public file: in the mirror, in the cache, or on its server."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pooch
from requests import RequestException

from koopman_core.errors import KoopmanError

TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PinnedFile:
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[-1]


FILES = {
    "seattle": PinnedFile(
        "https://raw.githubusercontent.com/xinychen/transdim/99a31275f12504f59b0c3d3debd50fea92b2e973"
        "/datasets/Seattle-data-set/toy_data.npy",
        "3f834a52ac6b511372e58b891dacc3ccace4a1796fba2d66f0ee2086c833dabe",
    ),
    "noaa": PinnedFile(
        "https://raw.githubusercontent.com/himanshuvnm/himanshuvnm.github.io"
        "/fd020f5f5b00cd20ae164ef3972ff8cc2ddb9fef/koopman-lap-kedmd/data/weather_anamoly.npz",
        "9aeb4265d1f43a6fe4a2fcae611224fbe08c2619c98598f504092d17326f2169",
    ),
}


def locate(file: PinnedFile) -> Path | None:
    """The path of a verified copy, or None when offline. A wrong checksum anywhere is an error."""
    if _forced_offline():
        return None
    cache = Path(os.environ.get("KOOPMAN_DATA_CACHE") or pooch.os_cache("koopman-core")).expanduser()
    for folder in filter(None, [os.environ.get("KOOPMAN_DATA_MIRROR"), cache]):
        copy = Path(folder).expanduser() / file.name
        if copy.is_file():
            # Checked here because pooch would replace a bad copy in silence.
            if pooch.file_hash(str(copy)) != file.sha256:
                raise KoopmanError(
                    f"{copy} has the wrong sha256 checksum. Delete it, or replace it with {file.url}"
                )
            return copy
    return _download(file, cache)


def locate_or_warn(name: str) -> Path | None:
    """Like `locate`, for a caller who will make a stand-in when there is no file."""
    file = FILES[name]
    path = locate(file)
    if path is None:
        reason = (
            "KOOPMAN_OFFLINE is set"
            if _forced_offline()
            else f"{file.name} could not be downloaded and is not in KOOPMAN_DATA_MIRROR"
        )
        logger.warning("Using a generated stand-in for %s, not real data: %s.", name, reason)
    return path


def _forced_offline() -> bool:
    return os.environ.get("KOOPMAN_OFFLINE", "").lower() not in ("", "0", "false", "no")


def _download(file: PinnedFile, cache: Path) -> Path | None:
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        return Path(
            pooch.retrieve(file.url, f"sha256:{file.sha256}", file.name, cache, downloader=downloader)
        )
    except RequestException as error:
        logger.info("Could not download %s: %s", file.url, error)
        return None
    except ValueError as error:
        raise KoopmanError(
            f"The download of {file.url} has the wrong sha256 checksum and was discarded. "
            "Try again, or put a true copy in the folder KOOPMAN_DATA_MIRROR."
        ) from error
    except OSError as error:
        raise KoopmanError(
            f"Cannot write {file.name} to {cache}. Set KOOPMAN_DATA_CACHE to a writable folder."
        ) from error
