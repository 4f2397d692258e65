import base64
import json

import pytest
from support.tool_outputs import HARMLESS, WITH_A_SECRET, planted


def through_a_tool(cap, value):
    cap.telemetry.tool("t").start().end(output={"found": value})
    return cap.json("execute_tool t", "gen_ai.tool.call.result")["found"]


@pytest.mark.parametrize("secret", ["Vq8tLm2Xr7wKp4Zd", "swordfish"])
@pytest.mark.parametrize("name", WITH_A_SECRET)
def test_secret_goes_and_what_is_beside_it_stays(cap, name, secret):
    value, beside = WITH_A_SECRET[name]
    left = through_a_tool(cap, planted(value, secret))
    left = left if isinstance(left, str) else json.dumps(left)
    assert secret not in left
    assert beside in left


@pytest.mark.parametrize("value", HARMLESS, ids=str)
def test_harmless_value_stays(cap, value):
    assert through_a_tool(cap, value) == value


@pytest.mark.parametrize("key_id", ["1", "12", "123"])
def test_json_web_token_in_base64_goes_at_any_offset(cap, key_id):
    parts = json.dumps({"alg": "RS256", "kid": key_id}), json.dumps({"sub": "ann"}), "signature"
    token = b".".join(base64.urlsafe_b64encode(part.encode()).rstrip(b"=") for part in parts)
    cap.telemetry.tool("read").start().end(output=f"got {base64.b64encode(token).decode()} back")
    assert cap.json("execute_tool read", "gen_ai.tool.call.result")["result"] == "got REDACTED back"
