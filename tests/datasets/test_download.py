import hashlib
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from koopman_core.datasets import download, make_dataset, real_file_available
from koopman_core.errors import KoopmanError

SPEEDS = np.arange(75.0 * 72).reshape(75, 72)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        if server.fault == "silent":
            self.rfile.read()  # until the client gives up
            return
        body = server.body[::-1] if server.fault == "altered" else server.body
        self.send_response(404 if server.fault == "absent" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if server.fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server that takes the place of the Seattle file's host."""
    buffer = io.BytesIO()
    np.save(buffer, SPEEDS)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.fault, server.requests = buffer.getvalue(), None, 0
        url = f"http://127.0.0.1:{server.server_port}/speeds.npy"
        pinned = download.PinnedFile(url, hashlib.sha256(server.body).hexdigest())
        monkeypatch.setitem(download.FILES, "seattle", pinned)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("KOOPMAN_OFFLINE")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("KOOPMAN_DATA_MIRROR", str(tmp_path))
    return tmp_path


def test_a_file_that_the_mirror_lacks_is_downloaded_once(server, mirror):
    assert real_file_available("seattle")
    dataset = make_dataset("seattle")
    assert dataset.attrs["source"] == "measured"
    np.testing.assert_array_equal(dataset.seattle, SPEEDS.T)
    assert server.requests == 1


def test_the_mirror_comes_first(server, mirror):
    (mirror / "speeds.npy").write_bytes(server.body)
    assert make_dataset("seattle").attrs["source"] == "measured"
    assert server.requests == 0


def test_offline_forces_a_stand_in_despite_the_mirror(server, mirror, monkeypatch):
    (mirror / "speeds.npy").write_bytes(server.body)
    monkeypatch.setenv("KOOPMAN_OFFLINE", "1")
    assert not real_file_available("seattle")
    assert real_file_available("lorenz")
    assert make_dataset("seattle").attrs["source"] == "stand-in"
    assert server.requests == 0


@pytest.mark.parametrize("fault", ["cut", "absent", "silent"])
def test_a_failed_download_gives_a_stand_in_until_the_server_recovers(
    server, fault, tmp_path, caplog, monkeypatch
):
    server.fault = fault
    with monkeypatch.context() as impatient:
        impatient.setattr(download, "TIMEOUT_SECONDS", 0.1)
        assert not real_file_available("seattle")
        assert make_dataset("seattle").attrs["source"] == "stand-in"
    assert "could not be downloaded" in caplog.text
    assert not list((tmp_path / "cache").iterdir())
    server.fault = None
    assert make_dataset("seattle").attrs["source"] == "measured"


@pytest.mark.parametrize("function", [make_dataset, real_file_available])
def test_a_wrong_checksum_from_the_server_is_an_error(server, function, tmp_path):
    server.fault = "altered"
    with pytest.raises(KoopmanError, match="checksum"):
        function("seattle")
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("function", [make_dataset, real_file_available])
@pytest.mark.parametrize("folder", [".", "cache"])
def test_a_wrong_checksum_in_the_mirror_or_cache_is_an_error(server, mirror, folder, function):
    (mirror / folder).mkdir(exist_ok=True)
    (mirror / folder / "speeds.npy").write_bytes(server.body[:-1])
    with pytest.raises(KoopmanError, match="speeds.npy has the wrong sha256"):
        function("seattle")
    assert server.requests == 0


def test_an_unusable_cache_names_the_setting(server, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with pytest.raises(KoopmanError, match="KOOPMAN_DATA_CACHE"):
        make_dataset("seattle")
