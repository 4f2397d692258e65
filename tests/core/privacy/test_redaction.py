import json
import urllib.parse

import pytest

from runspan import Privacy
from runspan.events import TextChunk


def made_up(length):
    return ("Zq7Xk2Vw9Jm4" * 20)[:length]


CREDENTIALS = {
    "openai": "sk-" + made_up(48),
    "openai project": "sk-proj-" + made_up(100),
    "anthropic": "sk-ant-api03-" + made_up(93) + "AA",
    "aws key id": "AKIA" + made_up(16).upper(),
    "bedrock": "ABSK" + made_up(110),
    "google api": "AIza" + made_up(35),
    "google oauth": "ya29." + made_up(120),
    "github": "ghp_" + made_up(36),
    "github fine-grained": "github_pat_" + made_up(22) + "_" + made_up(59),
    "gitlab": "glpat-" + made_up(20),
    "slack": "xoxb-1234567890-1234567890-" + made_up(24),
    "slack webhook": "https://hooks.slack.com/services/T000/B000/" + made_up(24),
    "stripe": "sk_live_" + made_up(24),
    "hugging face": "hf_" + made_up(34),
    "npm": "npm_" + made_up(36),
    "groq": "gsk_" + made_up(52),
    "sendgrid": f"SG.{made_up(22)}.{made_up(43)}",
    "jwt": f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{made_up(43)}",
    "pem": f"-----BEGIN RSA PRIVATE KEY-----\n{made_up(64)}\n-----END RSA PRIVATE KEY-----",
    "bearer": "Bearer " + made_up(30),
    "basic": "Authorization: Basic " + made_up(24),
    "cookie": "Cookie: sid=" + made_up(24),
    "database url": f"postgres://app:{made_up(12)}@db.example/app",
    "consent url": "https://idp.example/authorize?client=a&state=" + made_up(20),
    "signed url": "https://files.example/a?X-Amz-Signature=" + made_up(40),
    "environment": "AWS_SECRET_ACCESS_KEY=" + made_up(40),
    "python": f"connect(password='{made_up(12)}')",
    "flag": "mysql --password " + made_up(12),
}
SETTINGS = {
    "alone": lambda text: text,
    "prose": lambda text: f"I used {text} and it failed.",
    "json": lambda text: json.dumps({"log": [f"line\n{text}"]}),
    "json in json": lambda text: json.dumps({"body": json.dumps({"log": f"line\n{text}"})}),
    "json in prose": lambda text: "Got " + json.dumps({"log": f"line\n{text}"}),
    "header": lambda text: f"GET / HTTP/1.1\r\nX-Debug: {text}\r\n\r\n",
}
LOOK_ALIKES = [
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "123e4567-e89b-12d3-a456-426614174000",
    "sha256:" + "ab12" * 16,
    "max_tokens=256 input_tokens: 9",
    "task-runner-configuration-for-the-nightly-build",
    "pip install scikit-learn sk-learn",
    "the bearer of bad news",
    "https://example.org:8443/a?page=2&q=token",
    "ssh://git@example.org/repo.git",
    "Your password must have 12 characters.",
    "call_Ab3dEf6hIj9kLm2nOp5qRs8t toolu_01A09q90qw90lq917835lq9",
    "if token == expected:",
    '{"next_page_token":"abc","total_tokens":3}',
]


def leaks(cap):
    return made_up(12).lower() in cap.everywhere().lower()


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("kind", CREDENTIALS)
def test_credential_is_in_no_message_result_attribute_or_stack_trace(cap, tel, kind, setting):
    text = SETTINGS[setting](CREDENTIALS[kind])
    with pytest.raises(ValueError), tel.dispatch("a", input=text, attributes={"note": text}):
        tel.tool("t", input={"q": [text]}).start().end(output=text)
        tel.score("n", 1, explanation=text)
        raise ValueError(text)
    assert "REDACTED" in cap.attributes("invoke_agent a")["gen_ai.input.messages"]
    assert not leaks(cap)


@pytest.mark.parametrize("kind", list(CREDENTIALS)[:11])
def test_credential_in_a_url_or_a_name_is_removed(cap, tel, kind):
    url = "https://api.example/v1?" + urllib.parse.urlencode({"q": CREDENTIALS[kind]})
    tel.tool(CREDENTIALS[kind], input={CREDENTIALS[kind]: 1}).start().end(output=url)
    assert not leaks(cap)


@pytest.mark.parametrize("text", LOOK_ALIKES)
def test_look_alike_survives(cap, tel, text):
    tel.tool("t").start().end(output={"text": text})
    assert cap.json("execute_tool t", "gen_ai.tool.call.result") == {"text": text}


def test_secret_keys_go_and_token_counts_stay(cap, tel):
    counts = {"max_tokens": 256, "input_tokens": 9}
    secrets = {"access_token": "abc", "X-Api-Key": "abc", "clientSecret": {"v": "abc"}}
    tel.tool("t").start().end(output={**counts, **secrets, "h": [["Authorization", "abc"]]})
    assert cap.json("execute_tool t", "gen_ai.tool.call.result") == {
        **counts,
        **dict.fromkeys(secrets, "REDACTED"),
        "h": [["Authorization", "REDACTED"]],
    }


def test_own_keys_patterns_and_function_add_to_the_defaults(traced):
    rules = {"redact_keys": ["iban"], "redact_patterns": [r"\d{3}-\d{4}"], "redactor": str.upper}
    cap = traced(privacy=Privacy(tool_content=True, **rules))
    cap.telemetry.tool("t").start().end(output={"IBAN": 1, "a": "ring 555-0100", "token": "t"})
    assert cap.json("execute_tool t", "gen_ai.tool.call.result") == {
        "IBAN": "REDACTED",
        "A": "RING REDACTED",
        "TOKEN": "REDACTED",
    }


@pytest.mark.parametrize("kind", ["anthropic", "pem"])
def test_secret_split_between_chunks_is_caught(cap, tel, kind):
    chunks, text = [], f"use {CREDENTIALS[kind]}\nthen stop"
    tel.attach(chunks.append, tier="firehose", kinds=["text_chunk"])
    with tel.chat("m"):
        for start in range(0, len(text), 7):
            tel.note(TextChunk(text[start : start + 7]))
    sent = "".join(chunk.event.payload.text.text for chunk in chunks if chunk.event.payload.text)
    assert sent.split() == ["use", "REDACTED", "then", "stop"]


@pytest.mark.parametrize("pii", [False, True])
@pytest.mark.parametrize(
    "personal",
    ["ann@example.org", "4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "+44 20 7946 0958"],
)
def test_personal_data_goes_on_request(traced, personal, pii):
    cap = traced(privacy=Privacy(tool_content=True, pii=pii))
    cap.telemetry.tool("t").start().end(output={"text": f"Order 1234567890123 is for {personal}."})
    kept = "REDACTED" if pii else personal
    assert cap.json("execute_tool t", "gen_ai.tool.call.result") == {
        "text": f"Order 1234567890123 is for {kept}."
    }


def test_own_function_sees_descriptions_and_one_that_raises_withholds_them(traced):
    def redactor(text):
        if "Bo" in text:
            raise ValueError(text)
        return text.replace("Ann", "someone")

    cap = traced(privacy=Privacy(redactor=redactor), on_error=lambda error: None)
    with cap.telemetry.dispatch("helper", description="Helps Ann"):
        cap.telemetry.tool("orders", description="Lists the orders of Bo").start().end()
    assert cap.attributes("invoke_agent helper")["gen_ai.agent.description"] == "Helps someone"
    assert "gen_ai.tool.description" not in cap.attributes("execute_tool orders")
