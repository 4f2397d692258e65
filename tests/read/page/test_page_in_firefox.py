"""The page's main path in Firefox, which is driven through its own protocol, Marionette."""

import json
import os
import socket
from itertools import count

import pytest
from support.cli import runspan
from support.judged import to_file
from support.needs import program
from support.pages import many_runs
from support.receivers import eventually, free_port
from support.servers import running

QUIET = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "services.settings.server": "data:,",
}
DOWN = "\ue015"  # WebDriver's code for the key


class Firefox:
    def __init__(self, stream):
        self._stream, self._numbers = stream, count()
        self._read()
        self.ask("NewSession", capabilities={})

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1), b":"))
        return json.loads(self._stream.read(int(length)))

    def ask(self, command, **parameters):
        message = json.dumps([0, next(self._numbers), f"WebDriver:{command}", parameters])
        self._stream.write(f"{len(message)}:{message}".encode())
        self._stream.flush()
        _, _, error, result = self._read()
        assert error is None
        return result.get("value")

    def on(self, selector, command, **parameters):
        (element,) = self.ask("FindElement", using="css selector", value=selector).values()
        return self.ask(command, id=element, **parameters)

    def text(self, selector):
        return self.on(selector, "GetElementText")


@pytest.fixture
def firefox(tmp_path):
    path, port = program("firefox-esr"), free_port()
    settings = {**QUIET, "marionette.port": port}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--profile", profile]
    with (
        running(command, port, env=os.environ | {"HOME": str(tmp_path)}),
        socket.create_connection(("127.0.0.1", port), timeout=120) as connection,
        connection.makefile("rwb") as stream,
    ):
        yield Firefox(stream)


def test_find_the_bad_run_open_it_search_and_go_back(firefox, tmp_path):
    with to_file(tmp_path / "trace.json") as tel:
        refs = many_runs(tel)
    runspan("show", tmp_path / "trace.json", "--html", tmp_path / "runs.html")
    firefox.ask("Navigate", url=(tmp_path / "runs.html").as_uri())
    firefox.on("th.scores button", "ElementClick")
    assert firefox.text("td.question") == "Where is order 7?"
    firefox.on("td.question a", "ElementClick")
    eventually(lambda: "Sorry." in firefox.text("#details"))
    firefox.on("#waterfall", "ElementSendKeys", text=DOWN * 2)
    assert firefox.ask("GetCurrentURL").endswith(f"#sort=scores&span={refs[7].span_id}")
    firefox.ask("Refresh")
    firefox.on("#search", "ElementSendKeys", text="no such")
    assert firefox.text("#details mark") == "no such"
    firefox.ask("Back")
    eventually(lambda: "order 7?" in firefox.text("#list"))
