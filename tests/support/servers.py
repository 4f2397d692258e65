"""Real servers on loopback, each stopped by its process id."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

from support.needs import program
from support.receivers import eventually, free_port, listens


@contextmanager
def running(command, port=None, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **{**quiet, **options}) as process:
        try:
            eventually(lambda: port is None or listens(port))
            yield process
        finally:
            process.terminate()


@contextmanager
def jaeger():
    """Gives its addresses for Zipkin's spans and for queries. This build takes no OTLP."""
    listeners = ["admin.http", "collector.grpc-server", "collector.http-server", "collector.zipkin"]
    listeners += ["http-server", "query.grpc-server", "query.http-server"]
    ports = {f"--{name}.host-port": free_port() for name in listeners}
    for name in ("jaeger-binary", "jaeger-compact", "zipkin-compact"):
        ports[f"--processor.{name}.server-host-port"] = free_port()
    intake, query = (
        ports[f"--{name}.host-port"] for name in ("collector.zipkin", "query.http-server")
    )
    command = [program("jaeger-all-in-one"), *(f"{k}=127.0.0.1:{v}" for k, v in ports.items())]
    with running(command, query, env={"JAEGER_DISABLED": "true"}):
        yield f"http://127.0.0.1:{intake}/api/v2/spans", f"http://127.0.0.1:{query}"


class OtelTui:
    """The Go collector's OTLP receiver, inside a terminal program whose screen we read."""

    def __init__(self, folder):
        self._tmux = [program("tmux"), "-u", "-S", folder / "tmux", "-f", os.devnull]
        ports = free_port(), free_port()
        self.http, self.grpc = (f"http://127.0.0.1:{port}" for port in ports)
        command = [program("otel-tui"), "--host", "127.0.0.1", "--disable-internal-metrics"]
        command += ["--http", str(ports[0]), "--grpc", str(ports[1])]
        window = ["-d", "-P", "-F", "#{pane_pid}", "-x", "260", "-y", "160"]
        self._pid = int(self._run("new-session", *window, *command))
        eventually(lambda: all(map(listens, ports)))

    def _run(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], encoding="utf-8")

    def screen_with(self, text):
        """A key with no meaning makes it redraw, since it can miss spans that come in mid-draw."""
        look = ["send-keys", "F9", ";", "capture-pane", "-p"]
        return eventually(lambda: text in (screen := self._run(*look)) and screen)

    def timeline(self):
        """The rows below the trace's root. The view is drawn once, from what has arrived."""
        self.screen_with("Traces (t)")
        self.screen_with("invoke_agent")
        self._run("send-keys", "Enter")
        rows = [row for row in self.screen_with("Trace Timeline").splitlines() if row[:2] == "││"]
        self._run("send-keys", "Escape")
        time.sleep(0.5)  # A key straight after Escape would read as one escape sequence.
        return [cell for row in rows if "└" in (cell := row.split("│")[2])]

    def stop(self):
        os.kill(self._pid, signal.SIGTERM)
