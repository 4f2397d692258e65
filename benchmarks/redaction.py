"""What redaction finds, what it harms, and what it costs."""

import itertools
import json
import random
import string
import sysconfig
from pathlib import Path

from benchmarks.measuring import Figure, compare
from benchmarks.texts import prose
from runspan._core.redaction.redactor import Redactor
from tests.support.tool_outputs import HARMLESS, WITH_A_SECRET
from tests.support.tool_outputs import planted as plant

NAMES = (
    "password DB_PASSWORD passwd apiKey api_key X-Api-Key client_secret AWS_SECRET_ACCESS_KEY "
    "refresh_token GITHUB_TOKEN private_key signingKey smtp.password passphrase"
).split()
# How programs, shells, config files and logs put a value to a name.
FORMS = (
    "NAME=VALUE",
    "export NAME='VALUE'",
    "set NAME=VALUE",
    '$env:NAME = "VALUE"',
    "ENV NAME VALUE",
    "docker run -e NAME=VALUE app",
    "tool --NAME VALUE --verbose",
    "NAME: VALUE",
    "NAME: |\n  VALUE\n",
    "- name: NAME\n  value: VALUE",
    'NAME = "VALUE"',
    'NAME: str = "VALUE"',
    "const NAME = `VALUE`;",
    'NAME := "VALUE"',
    "'NAME' => 'VALUE',",
    'settings["NAME"] = "VALUE"',
    'os.getenv("NAME", "VALUE")',
    "Config(user='ann', NAME='VALUE')",
    'log: {"NAME": "VALUE", "ok": true}',
    "<NAME>VALUE</NAME>",
    '<add key="NAME" value="VALUE"/>',
    "GET /v1?a=1&NAME=VALUE HTTP/1.1",
    "Server=db;NAME=VALUE;Pooling=true",
    "the NAME is VALUE",
    "| NAME | VALUE |",
    "user,NAME\nann,VALUE",
)


def redaction(size):
    draw, redactor = random.Random(0), Redactor()
    found = planted = 0
    for name, form, is_word in itertools.product(NAMES, FORMS, (False, True)):
        letters = string.ascii_lowercase if is_word else string.ascii_letters + string.digits * 2
        value = "".join(draw.choices(letters, k=10 if is_word else 24))
        planted += 1
        found += value not in redactor.text(form.replace("NAME", name).replace("VALUE", value))
    yield Figure("Secrets removed / planted", found, planted, "")

    secret = "".join(draw.choices(string.ascii_letters + string.digits * 2, k=24))
    shaped = [plant(value, secret) for value, _ in WITH_A_SECRET.values()]
    removed = sum(secret not in json.dumps(redactor.data(value)) for value in shaped)
    yield Figure("Secrets removed / planted in tools' outputs", removed, len(shaped), "")
    harmed = sum(redactor.data(value) != value for value in HARMLESS)
    yield Figure("Harmless outputs changed / read", harmed, len(HARMLESS), "")

    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[: size(None)]
    lines = [line for path in modules for line in path.read_text("utf-8").splitlines()]
    changed = sum(redactor.text(line) != line for line in lines)
    yield Figure("Lines of Python's standard library changed / read", changed, len(lines), "")

    times = compare(size, lambda: redactor.text(prose(11_000)), lambda: json.dumps(prose(11_000)))
    yield Figure("Redacting 11 kB of prose / `json.dumps` of it", *times, "µs")


ROWS = [redaction]
