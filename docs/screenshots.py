"""Takes the manual's pictures of the page, of Phoenix and of MLflow, in Chromium.

It needs playwright, and the servers that `tests/support/backend_servers.py` describes:

    unshare -rn sh -c 'ip link set lo up; python docs/screenshots.py'
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent / "tests"))

from support.backend_servers import started  # noqa: E402
from support.needs import program  # noqa: E402
from support.receivers import eventually  # noqa: E402


def runspan(*arguments):
    subprocess.run([sys.executable, "-m", "runspan", *map(str, arguments)], check=True)


def demo(*arguments):
    runspan("demo", "--content", "--tool-content", "--service-name", "shop", *arguments)


def own_page(page, folder):
    demo("--otlp-json", folder / "demo.json")
    runspan("show", folder / "demo.json", "--html", folder / "demo.html")
    page.set_viewport_size({"width": 1200, "height": 560})
    page.goto((folder / "demo.html").as_uri())
    page.get_by_role("treeitem").filter(has_text="invoke_agent").last.click()
    page.screenshot(path=DOCS / "page.png")


def phoenix(page, folder):
    with started("phoenix", folder) as server:
        demo("--to", "phoenix", "--endpoint", server.url)
        project = server.get("/v1/projects/shop")["data"]["id"]
        trace_id = server.get("/v1/projects/shop/spans")["data"][0]["context"]["trace_id"]
        page.goto(f"{server.url}/projects/{project}/traces/{trace_id}")
        page.get_by_text("invoke_agent helper").last.click()
        page.wait_for_timeout(3000)
        page.screenshot(path=DOCS / "destinations" / "phoenix.png")


def mlflow(page, folder):
    with started("mlflow", folder) as server:
        demo("--to", "mlflow", "--endpoint", server.url)
        found = server.get("/api/2.0/mlflow/experiments/get-by-name", experiment_name="shop")
        experiment = found["experiment"]["experiment_id"]
        listed = eventually(lambda: server.get("/api/2.0/mlflow/traces", experiment_ids=experiment))
        trace_id = listed["traces"][0]["request_id"]
        page.goto(f"{server.url}/#/experiments/{experiment}/traces?selectedEvaluationId={trace_id}")
        page.get_by_text("invoke_agent helper").last.click()
        page.locator("button:has-text('Assess'):visible").last.click()
        page.wait_for_timeout(3000)
        trace = {"x": 215, "y": 8, "width": 878, "height": 760}
        page.screenshot(path=DOCS / "destinations" / "mlflow.png", clip=trace)


with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=program("chromium"))
    for picture in (own_page, phoenix, mlflow):
        with tempfile.TemporaryDirectory() as scratch:
            picture(browser.new_page(viewport={"width": 1500, "height": 850}), Path(scratch))
