"""What redaction takes out of real-looking values, and what it leaves."""

import json
from collections import namedtuple
from contextlib import suppress
from urllib.parse import quote, urlsplit

import pytest
from support.leaks import (
    BASIC,
    CONTENT_ONLY,
    HEX,
    INFERENCE,
    PW,
    RESULT,
    everything,
    guarded,
    has_a_secret,
    made_up,
    table,
)

from runspan import Privacy, events


def through_a_tool(recorded, value, **privacy):
    """The value as it leaves in a tool's result."""
    tel, spans = recorded(privacy=Privacy(tool_content=True, **privacy))
    tel.tool("t").start().end(output={"found": value})
    return json.loads(spans()[0].attributes[RESULT])["found"]


SECRETS_IN_TEXT = {
    "typed Python": f'password: str = "{PW}"',
    "typed Python, optional": f"    api_key: str | None = '{PW}'",
    "a plain word": f"password: {PW.lower()}",
    "a plain word, with spaces around equals": f"[client]\npassword = {PW.lower()}",
    "a dotted value": f"token=v2.{PW}",
    "a dollar sign in a value": f"DB_PASSWORD='x${PW}'",
    "typed TypeScript": f'const apiKey: string = "{PW}";',
    "Go": f'password := "{PW}"',
    "triple quotes": f'SECRET_KEY = """{PW}"""',
    "backticks": f"const token = `Kx {PW}`",
    "subscript": f'os.environ["DB_PASSWORD"] = "{PW}"',
    "default of a lookup": f'os.getenv("DB_PASSWORD", "{PW}")',
    "PHP define": f"define('DB_PASSWORD', '{PW}');",
    "auth tuple": f'requests.get(url, auth=("ann", "{PW}"))',
    "Basic header, printed dict": f"{{'Authorization': 'Basic {BASIC}'}}",
    "Basic header, set by a call": f'request.add_header("Authorization", "Basic {BASIC}")',
    "Basic header, after equals": f"OTEL_EXPORTER_OTLP_HEADERS=Authorization=Basic {BASIC}",
    "Basic header, nginx": f'proxy_set_header Authorization "Basic {BASIC}";',
    "Basic header, curl": f"curl -H 'Authorization: Basic {BASIC}' https://example.org",
    "YAML literal block": f"db:\n  password: |\n    {PW}\n  port: 5432",
    "YAML folded block": f"api_key: >-\n  {PW}",
    "YAML with spaces": f"passphrase: horse staple {PW}",
    "YAML name and value": f"env:\n  - name: DB_PASSWORD\n    value: {PW}",
    "XML element": f"<server><username>ann</username><password>{PW}</password></server>",
    "XML element with attributes": f'<wsse:Password Type="PasswordText">{PW}</wsse:Password>',
    "XML key and value": f'<add key="ApiKey" value="{PW}" />',
    "SQL IDENTIFIED BY": f"CREATE USER 'ann'@'%' IDENTIFIED BY '{PW}';",
    "SQL IDENTIFIED WITH": f"ALTER USER ann IDENTIFIED WITH caching_sha2_password BY '{PW}';",
    "SQL PASSWORD": f"ALTER ROLE ann WITH LOGIN PASSWORD '{PW}';",
    "ODBC": f"Server=db;Uid=ann;Pwd={PW};",
    "curl -u": f"curl -s -u ann:{PW} https://example.org",
    "curl --user": f"curl --user 'ann:{PW}' https://example.org",
    "mysql -p": f"mysql -u root -p{PW} shop",
    "docker login": f"docker login -u ann -p {PW} images.example",
    "sshpass": f"sshpass -p {PW} ssh ann@db",
    "quoted flag": f'deploy --password "{PW}"',
    "longer flag": f"az login --client-secret {PW}",
    "aws configure": f"aws configure set aws_secret_access_key {PW}",
    "printed argv": f"Command '['deploy', '--password', '{PW}']' returned non-zero exit status 1.",
    "DB_PASS": f"DB_PASS={PW}",
    "MYSQL_PWD": f"export MYSQL_PWD='{PW}'",
    "a provider's _KEY": f"AZURE_OPENAI_KEY={PW}",
    "a word after the name": f"SECRET_KEY_BASE={PW}",
    "punctuation in an env file": f"DB_PASSWORD=x&y;{PW}",
    "Dockerfile": f"ENV DB_PASSWORD {PW}",
    "netrc": f"machine example.org login ann password {PW}",
    "name and value in a log": f'got {{"Name": "DB_PASSWORD", "Value": "{PW}"}} back',
    "coloured key": f"\x1b[32msk-proj-{made_up(48)}\x1b[0m",
    "coloured key, escaped": f"\\u001b[1;31mghp_{made_up(36)}\\u001b[0m",
    "coloured name": f'\x1b[34m"password"\x1b[0m: \x1b[32m"{PW}"\x1b[0m',
    "URL password": f"redis://:{PW}@cache:6379/0",
    "URL password with a slash": f"postgres://ann:a/{PW}@db.example/shop",
    "URL password with an at sign": f"postgres://ann:a@{PW}@db.example/shop",
    "URL with a token as its user": f"git clone https://{made_up(40)}@git.example/shop.git",
    "URL with escaped slashes": f'dsn is "mysql:\\/\\/ann:{PW}@db\\/shop"',
    "URL inside a URL": "https://example.org/go?to="
    + quote(f"https://example.org/?access_token={PW}", ""),
    "Go DSN": f"ann:{PW}@tcp(db:3306)/shop",
    "signed URL, S3": f"https://files.example/a?X-Amz-Security-Token={PW}&X-Amz-Signature={made_up(64)}",
    "signed URL, Azure in HTML": f'<a href="https://files.example/a?sv=2024-11-04&amp;sig={made_up(44)}">',
    "signed URL, Go's JSON": f"https://files.example/a?sv=2024-11-04\\u0026sig={made_up(44)}",
    "JSON in JSON in a log": "body=" + json.dumps(json.dumps(json.dumps({"password": PW}))),
    "a list in a log": f'config {{"api_key": ["{PW}"]}} loaded',
}
SECRETS_IN_DATA = {
    "argv": ["deploy", "--password", PW, "--region", "north"],
    "a bare token": {"token": PW},
    "a mapping under a secret's name": {"credentials": {"type": "basic", "data": PW}},
    "a header pair": [["X-Api-Key", PW]],
    "argv of two": ["--api-key", PW],
    "argv of curl": ["curl", "-u", f"ann:{PW}", "https://example.org"],
    "argv with equals": ["deploy", f"--token={PW}"],
    "Name and Value": [{"Name": "DB_PASSWORD", "Value": PW}],
    "Key and Value": [{"Key": "api_key", "Value": PW}],
    "ParameterKey": [{"ParameterKey": "DbPassword", "ParameterValue": PW}],
    "a path as the name": {"name": "/shop/db/password", "value": PW},
    "SecretString": {"Name": "shop", "SecretString": PW},
    "DB_PASS": {"DB_PASS": PW},
    "pwd beside a user": {"user": "ann", "pwd": PW},
    "a plural": {"api_keys": [PW]},
    "cookies": {"cookies": {"sid": PW}},
    "a word after the name": {"password_confirmation": PW},
    "a number after the name": {"OPENAI_API_KEY_2": PW},
    "Docker's auth": {"auths": {"images.example": {"auth": BASIC}}},
    "a named tuple": namedtuple("Login", "host user password")("db", "ann", PW),
    "a split URL": urlsplit(f"postgres://ann:{PW}@db/shop"),
    "JSON in JSON": json.dumps(
        {"body": json.dumps({"env": [{"Name": "DB_PASSWORD", "Value": PW}]})}
    ),
    "JSON lines": '{"n": 1}\n' + json.dumps({"name": "API_KEY", "value": PW}),
}
TOKENS = {
    "Atlassian": "ATATT3" + made_up(186),
    "Cerebras": "csk-" + made_up(48).lower(),
    "Databricks": "dapi" + made_up(32, HEX),
    "DigitalOcean": "dop_v1_" + made_up(64, HEX),
    "Discord webhook": "https://discord.com/api/webhooks/" + "1" * 18 + "/" + made_up(68),
    "Docker": "dckr_pat_" + made_up(27),
    "GitLab runner": "glrt-" + made_up(20),
    "Google refresh": "1//0g" + made_up(98),
    "Grafana": "glsa_" + made_up(32) + "_" + made_up(8, HEX),
    "Linear": "lin_api_" + made_up(40),
    "Notion": "ntn_" + "1" * 11 + made_up(35),
    "NVIDIA": "nvapi-" + made_up(64),
    "Pinecone": "pcsk_" + made_up(6) + "_" + made_up(63),
    "Shopify": "shpat_" + made_up(32, HEX),
    "Supabase": "sb_secret_" + made_up(31),
    "Tavily": "tvly-dev-" + made_up(32),
    "Telegram": "https://api.telegram.org/bot" + "1" * 10 + ":AA" + made_up(33) + "/getMe",
    "Vault": "hvs." + made_up(95),
}


class TestSecrets:
    @table("text", SECRETS_IN_TEXT | TOKENS)
    def test_a_secret_in_text_goes_and_the_lines_around_it_stay(self, recorded, text):
        assert has_a_secret(text)
        left = through_a_tool(recorded, f"first line\n{text}\nlast line")
        assert not has_a_secret(left), left
        assert left.startswith("first line\n") and left.endswith("\nlast line")

    @table("value", SECRETS_IN_DATA)
    def test_a_secret_in_data_goes(self, recorded, value):
        assert has_a_secret(value)
        left = through_a_tool(recorded, value)
        assert not has_a_secret(left), left
        assert left != "REDACTED"

    @pytest.mark.parametrize(
        "name", ["typed Python", "YAML literal block", "curl -u", "coloured key"]
    )
    def test_it_is_in_no_message_attribute_or_error_either(self, recorded, name):
        (tel, spans), text = recorded(), SECRETS_IN_TEXT[name]
        with (
            suppress(ValueError),
            tel.chat("m", input=text, system=text, attributes={"note": text}),
        ):
            raise ValueError(text)
        assert not has_a_secret(everything(spans))

    def test_a_secret_s_default_in_a_tool_definition_goes(self, recorded):
        tel, spans = recorded()
        schema = {
            "properties": {"api_key": {"type": "string", "description": "kept", "default": PW}}
        }
        tel.chat("m", tools=[{"name": "t", "parameters": schema}]).start().end()
        assert not has_a_secret(everything(spans)) and "kept" in everything(spans)

    def test_a_password_of_digits_goes(self, recorded):
        assert through_a_tool(recorded, {"password": 48291736}) == {"password": "REDACTED"}
        tel, spans = recorded()
        tel.task("t", attributes={"db.password": 48291736, "cost_per_token": 0.25}).start().end()
        assert (spans()[0].attributes["db.password"], spans()[0].attributes["cost_per_token"]) == (
            "REDACTED",
            0.25,
        )


HARMLESS = {
    "a price": {"cost_per_token": 0.00002, "input_cost_per_token": "0.000003"},
    "a speed": {"ms_per_token": 21, "time_to_first_token": 0.4, "tokens_per_second": 48},
    "a speed in text": "ms_per_token=21 time_to_first_token: 0.4",
    "counts": {"max_tokens": 256, "total_tokens": 9, "tokens": 12, "token_count": 3},
    "a page token": {"next_page_token": "CiAKGjBp", "NextToken": "abc123"},
    "a page token in a URL": "https://example.org/items?pageToken=CiAKGjBp&max_tokens=5",
    "a page token in JSON with spaces": json.dumps({"next_page_token": "CiAKGjBp"}, indent=1),
    "a continuation token": {"continuation_token": "CiAKGjBp"},
    "special tokens": {"eos_token": "</s>", "unk_token": "<unk>", "mask_token": "[MASK]"},
    "log probabilities": [{"token": "Hello", "logprob": -0.1}],
    "flags": {"has_password": True, "is_secret": False, "with_credentials": True},
    "facts about a secret": {
        "token_type": "Bearer",
        "password_min_length": 12,
        "secret_name": "shop-db",
    },
    "other keys": {
        "primary_key": "id",
        "sort_key": "date",
        "key": "SHOP-12",
        "public_key_id": "k1",
    },
    "other passes": {"pass": 3, "bypass": "cache", "compass": "north", "first_pass": "draft"},
    "the working folder": "PWD=/srv/shop OLDPWD=/srv",
    "a JSON schema": {"properties": {"password": {"type": "string", "minLength": 12}}},
    "a list of column names": {"columns": ["password", "email"]},
    "code: a signature": "def login(user: str, password: str) -> Token:",
    "code: a field": "class Login:\n    password: SecretStr\n    token: str | None = None",
    "code: a call": "password = getpass.getpass()",
    "code: a lookup": 'api_key = os.environ["OPENAI_API_KEY"]',
    "code: passing it on": "self.password = password\nconnect(user=user, password=password)",
    "code: an attribute": "client = Client(api_key=settings.api_key)",
    "code: await": "const token = await fetchToken();",
    "code: a comparison": "if password == expected or token != other:",
    "code: a header": 'headers = {"Authorization": f"Bearer {token}"}',
    "code: a prompt": 'password = input("Password: ")',
    "code: a lexer": "token = tokens[i]\nnext_token = lexer.peek()",
    "a shell variable": 'export API_KEY="$OPENAI_API_KEY" DB_PASSWORD=${DB_PASSWORD}',
    "a workflow's variable": "token: ${{ secrets.GITHUB_TOKEN }}",
    "a parser's error": "SyntaxError: Unexpected token: '}' at line 3",
    "a test's result": "tests/test_token.py::test_refresh_token PASSED\nPASS: 12 FAIL: 0",
    "a Rust path": "use crate::token::Kind;",
    "prose": "Reset your password by e-mail. Basic authentication is identified by a header.",
    "a filter in a URL": "https://example.org/issues?state=open&code=US",
    "a port and an at sign": "http://localhost:5173/@vite/client",
    "other -p and -u": (
        "mkdir -p build/out && docker run -p 8080:80 -u 1000:1000 shop && sort -u a:b"
    ),
    "a flag with no value": ["docker", "login", "--password-stdin", "images.example"],
    "SQL": "SELECT password FROM users WHERE token = ? AND secret = $1",
    "XML": '<input type="password" name="password"/><tokenCount>12</tokenCount>',
    "a git SHA": "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "a UUID": {"request_id": "123e4567-e89b-12d3-a456-426614174000"},
    "digests": "sha256:" + "ab12" * 16 + " integrity sha512-" + "Zm9vYmFy" * 10,
    "names like prefixes": "sk-learn dapider hvs.example.org pcsk_9 ntn_count tvly-docs",
}


class TestWhatStays:
    @table("value", HARMLESS)
    def test_a_harmless_value_is_unchanged(self, recorded, value):
        assert through_a_tool(recorded, value) == value

    @pytest.mark.parametrize(
        "privacy", [CONTENT_ONLY, Privacy(True, True)], ids=["content", "both"]
    )
    @table(
        "value",
        {
            "phone_call": {"type": "phone_call", "summary": "kept-1", "agent": "kept-2"},
            "nested sales_call": {
                "title": "kept-1",
                "log": [{"kind": "sales_call", "notes": "kept-2"}],
            },
            "messages and an answer": {
                "messages": [{"role": "user", "content": "kept-1"}],
                "answer": "kept-2",
            },
            "a list of files": [
                {"type": "file", "path": "kept-1"},
                {"type": "file", "path": "kept-2"},
            ],
            "a job advert": {"role": "engineer", "content": "kept-1", "salary": "kept-2"},
            "a catalogue entry": {"type": "tool", "content": "kept-1", "price": "kept-2"},
        },
    )
    def test_an_application_s_data_is_not_cut_down_to_a_message(self, recorded, privacy, value):
        tel, spans = recorded(privacy=privacy)
        tel.workflow("w").start().end(output=value)
        assert "kept-1" in everything(spans) and "kept-2" in everything(spans)

    @table(
        "item",
        {
            "function_call": {
                "type": "function_call",
                "call_id": "c",
                "name": "t",
                "arguments": "hidden",
            },
            "web_search_call": {
                "type": "web_search_call",
                "id": "c",
                "action": {"query": "hidden"},
            },
            "shell_call_output": {"type": "shell_call_output", "call_id": "c", "output": "hidden"},
            "invalid_tool_call": {
                "type": "invalid_tool_call",
                "id": "c",
                "name": "t",
                "args": "hidden",
            },
            "tool message": {"role": "tool", "tool_call_id": "c", "content": "hidden"},
            "Chat Completions call": {
                "id": "c",
                "type": "function",
                "function": {"name": "t", "arguments": "hidden"},
            },
            "mcp_approval_request": {
                "type": "mcp_approval_request",
                "id": "c",
                "name": "t",
                "arguments": "hidden",
            },
        },
    )
    def test_a_real_tool_call_in_that_data_still_needs_tool_content(self, recorded, item):
        tel, spans = recorded(privacy=CONTENT_ONLY)
        tel.workflow("w").start().end(output={"pending": [item], "answer": "kept"})
        assert "hidden" not in everything(spans) and "kept" in everything(spans)


EMAIL = "ann.lee@example.com"
PERSONAL = {
    "e-mail": EMAIL,
    "e-mail with a tag": "Ann_Lee+shop@mail.example.co.uk",
    "Visa": "4111" + "1111" * 3,
    "Visa with spaces": "4242 " * 3 + "4242",
    "Mastercard with dashes": "5555-" * 3 + "4444",
    "American Express": "3782 822463 " + "10005",
    "IBAN": "DE89" + "370400440532013000",
    "IBAN with spaces": "GB82 WEST " + "1234 5698 7654 32",
    "short IBAN": "NO93" + "86011117947",
    "SSN": "536-22-" + "8741",
    "phone": "+12025550143",
    "phone with spaces": "+44 20 7946 0958",
    "phone with brackets": "+1 (202) 555-0143",
}
NOT_PERSONAL = {
    "16 digits that fail Luhn": "order 4111111111111112",
    "an order number": "order 112-4839201-5573829, ORD-2026-000123",
    "a tracking number": "9400111899223197428490 1Z999AA10123456784",
    "milliseconds that pass Luhn": "at 1767225600009",
    "nanoseconds that pass Luhn": "at 1767225600000000009",
    "times": "2026-03-14T09:26:53+05:30, 2026-03-14 09:26:53 +0100",
    "versions": "1.2.3 10.0.19045.3803 120.0.6099.109 2.1.0+20260314092653",
    "packages": "lodash@4.17.21 actions/checkout@v4 @types/node logo@2x.png",
    "an IBAN with a wrong checksum": "DE88" + "370400440532013000",
    "no SSN": "000-12-3456 666-12-3456 536228741 2026-536-22-8741-7",
    "a UUID": "41111111-1111-1111-8111-111111111111",
    "a fraction": "0.4111111111111111",
    "sums": "+12 -3, +1,250,000.00, @@ -10,7 +10,8 @@",
}


class TestPersonalData:
    @table("text", PERSONAL)
    def test_it_is_masked(self, recorded, text):
        assert (
            through_a_tool(recorded, f"Use {text}, or ({text}).", pii=True)
            == "Use REDACTED, or (REDACTED)."
        )

    @table("text", NOT_PERSONAL)
    def test_a_look_alike_stays(self, recorded, text):
        assert through_a_tool(recorded, text, pii=True) == text

    def test_it_is_off_by_default(self, recorded):
        assert through_a_tool(recorded, PERSONAL) == PERSONAL

    @table(
        "value",
        {
            "a key": {EMAIL: 3},
            "JSON text": json.dumps({"to": f"Hi\n{EMAIL}"}),
            "a URL": f"/u?to={EMAIL}",
        },
    )
    def test_it_is_masked_at_any_depth(self, recorded, value):
        assert "ann.lee" not in json.dumps(through_a_tool(recorded, [value], pii=True))

    def test_a_card_given_as_a_number_is_masked(self, recorded):
        numbers = [int(PERSONAL["Visa"]), 1767225600009]
        assert through_a_tool(recorded, numbers, pii=True) == ["REDACTED", numbers[1]]

    def test_it_is_in_no_message_attribute_error_or_score(self, recorded):
        tel, spans = recorded(privacy=Privacy(content=True, pii=True))
        messages = [{"role": "user", "content": f"kept {EMAIL}"}]
        with (
            suppress(ValueError),
            tel.chat("m", input=messages, system=EMAIL, attributes={"to": EMAIL}),
        ):
            tel.score("polite", 1, explanation=EMAIL)
            raise ValueError(EMAIL)
        assert EMAIL not in everything(spans) and "kept REDACTED" in everything(spans)

    def test_a_card_split_between_chunks_is_masked(self, recorded):
        (tel, _), got = recorded(privacy=Privacy(content=True, pii=True)), []
        tel.attach(got.append, tier="firehose", kinds=["text_chunk"])
        with tel.chat("m"):
            for chunk in ("pay 4242 42", "42 4242 ", "4242 now"):
                tel.note(events.TextChunk(chunk))
        assert (
            "".join(e.event.payload.text.text for e in got if e.event.payload.text)
            == "pay REDACTED now"
        )

    def test_it_holds_for_other_libraries_spans(self):
        left = guarded(
            Privacy(content=True, pii=True), {**INFERENCE, "input.value": f"kept {EMAIL}"}
        )
        assert "kept REDACTED" in left

    def test_it_turns_no_capture_on(self, recorded):
        tel, spans = recorded(privacy=Privacy(pii=True))
        tel.chat("m", input="hidden").start().end()
        assert "hidden" not in everything(spans)
