import gzip
import hashlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from natlab.data.downloads import DOWNLOADS, fetch
from natlab.data.read import read_lines
from natlab.errors import UserError

TEXT = "".join(f"line {n}\n" for n in range(5000)).encode()
SHA256 = hashlib.sha256(TEXT).hexdigest()


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = gzip.compress(b"other" if self.path == "/other" else TEXT)
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:1000] if self.path == "/half" else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.mark.parametrize("name", ["text", "text.gz"])
@pytest.mark.parametrize("fault", ["half", "gone", "other"])
def test_a_failed_download_leaves_nothing_and_the_next_recovers(server, tmp_path, fault, name):
    with pytest.raises(UserError, match=f"put the file at .*{name}"):
        fetch(f"{server}/{fault}", SHA256, tmp_path / name)
    assert all(path.suffix == ".lock" for path in tmp_path.iterdir())
    fetch(f"{server}/whole", SHA256, tmp_path / name)
    assert list(read_lines(tmp_path / name)) == TEXT.decode().splitlines()


def test_checksums_are_those_of_the_real_files(shared):
    for download in (d for languages in DOWNLOADS.values() for d in languages.values()):
        content = (shared / download.path).read_bytes()
        text = gzip.decompress(content) if download.path.endswith(".gz") else content
        assert hashlib.sha256(text).hexdigest() == download.sha256
