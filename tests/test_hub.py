"""Downloads, from a small hub that the tests serve themselves, and from the real one if it is in reach."""

import hashlib
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from published import Twin
from support import ebl, require_hub_model, shared

import eblcli

COMMIT = "ab" * 20
SMALLEST = "timm/mobilenetv3_small_100.lamb_in1k"
OPEN_EACH = """
import sys
from eblcli.errors import InputError
from eblcli.model.backbone import read_source
for name in sys.argv[1:]:
    try:
        read_source(name)
    except InputError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Serves the folder `served/OWNER/NAME` as that model."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        _, owner, name, _, revision, file = self.path.split("/")
        path = Path("served", owner, name, file)
        found = {"RepoNotFound": path.parent.exists(), "RevisionNotFound": revision in ("main", COMMIT)}
        error = next((code for code, holds in (found | {"EntryNotFound": path.exists()}).items() if not holds), None)
        content = b"" if error else path.read_bytes()
        self.send_response(404 if error else 200)
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content).hexdigest(), "Content-Length": len(content)}
        for key, value in (headers | ({"X-Error-Code": error} if error else {})).items():
            self.send_header(key, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@contextmanager
def hub():
    """Yields the server, and an environment in which `ebl` asks only that server and has an empty cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(Path("cache").resolve())}
        try:
            yield server, env | {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
        finally:
            server.shutdown()


def refusals(env, *names):
    """Returns why each name cannot be opened. The client reads its settings once, so this takes a new process."""
    result = subprocess.run([sys.executable, "-c", OPEN_EACH, *names], env=env, capture_output=True, timeout=240)
    assert not result.returncode, result.stderr
    return result.stdout.decode().splitlines()


def test_a_model_is_downloaded_once_and_then_needs_no_hub():
    Twin("resnet18").save("served/someone/tiny")
    with hub() as (server, env):
        first = ebl("import", "someone/tiny", env=env)
        assert "Downloading someone/tiny" in first.stderr
        assert first.records[0]["revision"] == COMMIT and first.records[0]["run"] == str(Path("runs/tiny"))
        server.asked.clear()
        assert not refusals(env, "someone/tiny", f"someone/tiny@{COMMIT}")
        assert not server.asked
    (message,) = refusals(env, "someone/tiny", "someone/other")
    assert "someone/other" in message and "into a folder" in message and "`photos`" in message


def test_what_the_hub_lacks_is_named():
    (Twin("resnet18").save("served/someone/pickled") / "model.safetensors").unlink()
    Twin("resnet18").save("served/someone/large", architecture="convnext_large")
    with hub() as (server, env):
        names = ["absent", "pickled", "large", "large@old"]
        absent, pickled, large, old = refusals(env, *(f"someone/{name}" for name in names))
        assert "shows no such model" in absent and "could run code" in pickled
        assert "convnext_large" in large and "no revision 'old'" in old
        assert not any(path.startswith("/someone/large") and path.endswith(".safetensors") for path in server.asked)


@pytest.fixture
def smallest():
    require_hub_model(SMALLEST)
    ebl("import", SMALLEST, "--out", "model")
    return eblcli.load("model", threads=1)


def test_a_real_model_gives_timms_logits(smallest):
    rows, columns = np.mgrid[:240, :300]
    picture = np.stack([rows, columns * 0.8, (rows // 20 + columns // 20) % 2 * 255], 2).astype(np.uint8)
    logits = -smallest.predict(picture[None]).class_energies[0]
    np.testing.assert_allclose(
        logits[::200], [-2.3257, -1.3898, -3.51, -1.7582, 1.44], atol=1e-3
    )  # what timm 1.0 gives, through its own transform


def test_a_real_model_names_a_daisy(smallest):
    photographs = sorted(shared("data/flowers/test/daisy").glob("*.jpg"))[:5]
    labels = [record["label"] for record in ebl("predict", "model", *photographs).records]
    assert labels.count(smallest.classes[985]) >= 3 and smallest.classes[985] in ("daisy", "985")
