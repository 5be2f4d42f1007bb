"""The report, as a browser renders it."""

import shutil
import subprocess

import pytest
from harness import jostle

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")
MARKUP = "</script><img src=x onerror=document.title='broken'><b>"


def rendered(space, page):
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--enable-logging=stderr",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={space.fresh()}",
        "--dump-dom",
    ]
    done = subprocess.run(
        [*command, page.as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    assert "Uncaught" not in done.stderr
    assert "<title>jostle report</title>" in done.stdout
    return done.stdout[done.stdout.index("<header>") : done.stdout.index("</main>")]


def test_curves_protections_and_overlay_with_names_as_text(space):
    keys = {
        "perturb": [{"kind": "bit_flip", "rate": [1e-6, 1e-4, 1e-2]}],
        "protect": [{"kind": "clip", "name": MARKUP}, {"kind": "ecc"}],
    }
    first, second = (space.run(seed=seed, **keys).folder for seed in range(2))
    jostle("report", first, second, "--out", page := space.fresh(".html"))
    body = rendered(space, page)
    assert body.count('class="trace scatter') == 2 * 3 + 1
    for words in (
        'class="errorbar"',
        ">clean<",
        'id="protections"',
        'class="box"',
        f"jostle replay {first} --point",
        "libtorch",
    ):
        assert words in body
    assert "&lt;img src=x" in body
    assert "<img" not in body.replace(MARKUP, "")


def test_every_run_writes_one_and_a_scan_has_a_map(space):
    run = space.run(perturb=[{"kind": "bit_flip", "count": 1, "each": ["tensor", "bit"]}])
    body = rendered(space, run.folder / "report.html")
    assert 'class="hm"' in body
    assert ">stem.weight<" in body
