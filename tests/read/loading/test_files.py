import json
import sys

import pytest
from support.needs import FIXTURES
from support.traced import is_error

from runspan import Privacy
from runspan.importers import Feed, FormatError, import_file

TREES = {
    "claude-stream": """\
invoke_agent claude-code
  turn
    chat claude-test
    execute_tool Bash [failed]
    execute_tool Agent
      invoke_agent reviewer
        turn
          chat claude-test
  turn
    chat claude-test
  runspan.usage""",
    "claude-transcript": """\
invoke_workflow claude-code
  invoke_agent claude-code
    turn
      chat claude-test
      execute_tool Bash [failed]
    turn
      chat claude-test
      execute_tool Task
        invoke_agent reviewer
          turn
            chat claude-test
    turn
      chat claude-test""",
    "codex-exec": """\
invoke_agent codex
  execute_tool command_execution [failed]
  execute_tool file_change""",
    "codex-rollout": """\
invoke_workflow codex
  invoke_agent codex
    turn
      chat gpt-test
      execute_tool shell [failed]
    turn
      chat gpt-test
      execute_tool shell
    turn
      chat gpt-test""",
    "gemini-stream": """\
invoke_agent gemini-cli
  turn
    execute_tool read_file
  turn""",
}
SAVED = {
    "clean": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: text.replace("\n", "\n \n").encode(),
    "banner": lambda text: f"Loaded cached credentials.\n{text}$ exit\n".encode(),
    "terminal noise": lambda text: text.replace("\n", "\x1b[0m\n\x1b[2K").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "torn last line": lambda text: f'{text}{{"type":"assi'.encode(),
    "indented": lambda text: json.dumps(
        list(map(json.loads, text.splitlines())), indent=2
    ).encode(),
}


def fixture(name):
    return FIXTURES / "agents" / f"{name}.jsonl"


def lines(name):
    return fixture(name).read_text(encoding="utf-8").splitlines(keepends=True)


@pytest.fixture
def read(tel, tmp_path):
    def reading(data, **options):
        (tmp_path / "saved").write_bytes(
            data if isinstance(data, bytes) else "".join(data).encode()
        )
        return import_file(tel, tmp_path / "saved", **options)

    return reading


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TREES)
def test_file_as_people_save_it_gives_the_same_tree(cap, read, name, saved):
    report = read(SAVED[saved]("".join(lines(name))))
    assert (report.format, report.records, cap.tree()) == (name, len(lines(name)), TREES[name])
    assert "SAID fixed, voilà" in cap.everywhere()


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize(("content", "tools"), [(False, False), (True, False), (False, True)])
def test_each_switch_lets_out_only_its_own(traced, name, content, tools):
    cap = traced(privacy=Privacy(content, tools), tier="firehose")
    import_file(cap.telemetry, fixture(name))
    assert ("SAID" in cap.everywhere(), "DID" in cap.everywhere()) == (content, tools)


@pytest.mark.parametrize("name", TREES)
def test_importing_twice_gives_the_same_ids(traced, name):
    first, second = traced(), traced()
    for cap in (first, second):
        import_file(cap.telemetry, fixture(name))
    assert [span.context for span in first.spans] == [span.context for span in second.spans]


@pytest.mark.parametrize("name", TREES)
def test_run_killed_at_any_line_leaves_no_span_open(traced, tmp_path, name):
    trees = ""
    for count in range(1, len(lines(name))):
        (tmp_path / "cut").write_text("".join(lines(name)[:count]), encoding="utf-8")
        import_file((cap := traced()).telemetry, tmp_path / "cut")
        kinds = [envelope.kind.rpartition(".")[2] for envelope in cap.envelopes]
        assert kinds.count("started") == kinds.count("ended") == len(cap.spans)
        trees += cap.tree()
    assert "[abandoned]" in trees


@pytest.mark.parametrize(("name", "estimated"), [("codex-exec", True), ("codex-rollout", None)])
def test_times_that_a_format_lacks_are_marked(cap, tel, name, estimated):
    import_file(tel, fixture(name))
    tool = next(span for span in cap.spans if span.name.startswith("execute_tool"))
    assert tool.attributes.get("runspan.time.estimated") is estimated


def test_cache_is_added_to_claudes_input_and_is_inside_codexs(cap, tel):
    for name in ("claude-stream", "codex-rollout"):
        import_file(tel, fixture(name))
    chats = [span.attributes for span in cap.spans if span.name.startswith("chat")]
    assert {chat["gen_ai.usage.input_tokens"] for chat in chats} == {1000}
    assert {chat["gen_ai.usage.cache_read.input_tokens"] for chat in chats} == {900}


def test_codexs_full_context_window_is_no_model_call(cap, read):
    full = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 272_000}
    info = {"total_token_usage": full, "last_token_usage": full}
    record = {"type": "event_msg", "payload": {"type": "token_count", "info": info}}
    read([*lines("codex-rollout"), json.dumps(record)])
    assert cap.tree() == TREES["codex-rollout"]


@pytest.mark.parametrize("spelling", ["1000.0", '"1000"'])
def test_count_that_another_program_rewrote_is_still_read(cap, read, spelling):
    read([line.replace("1000", spelling) for line in lines("codex-exec")])
    assert cap.total("gen_ai.usage.input_tokens") == 1000


def test_unknown_and_unreadable_lines_are_counted_and_the_rest_is_kept(cap, read):
    first, *rest = lines("codex-exec")
    report = read([first, '{"type": "novel"}\n', "{oops\n", *rest])
    assert (dict(report.unknown), list(report.unreadable_lines)) == ({"novel": 1}, [3])
    assert cap.tree() == TREES["codex-exec"]


def test_line_over_16_mib_is_noted_and_reading_goes_on(cap, read):
    first, *rest = lines("codex-exec")
    assert read([first, "x" * (2**24 + 1) + "\n", *rest]).oversized == 1
    assert cap.payloads("raw")[0].truncated
    assert cap.payloads("stopped")[0].reason == "oversized_event"
    assert cap.tree() == TREES["codex-exec"]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (b"\n", {}, "empty"),
        (b"a,b\n1,2\n", {}, "no record of a known format"),
        (b'{"version":2,"seq":0,"event":{}}', {}, "version 2"),
        (b'{"format":"runspan.recording/2"}', {}, "runspan.recording/2"),
        (b"hello", {"format": "codex-exec"}, "no record of codex-exec"),
    ],
)
def test_file_that_cannot_be_read_says_why(read, data, options, cause):
    with pytest.raises(FormatError, match=cause):
        read(data, **options)


def test_sub_agents_id_cannot_name_a_file_elsewhere(cap, tel, tmp_path):
    records = [json.loads(line) for line in lines("claude-transcript")]
    (tmp_path / "agent-x").mkdir()
    (tmp_path / "other.jsonl").write_text("".join(lines("claude-transcript")[4:6]))
    records[6]["toolUseResult"] = {"agentId": "x/../other"}
    (tmp_path / "s.jsonl").write_text("\n".join(map(json.dumps, records[:4] + records[6:])))
    import_file(tel, tmp_path / "s.jsonl")
    assert len(cap.named("chat claude-test")) == 3


def test_feed_nests_each_process_under_its_attempt(cap, tel):
    with tel.task("fix"):
        for _ in range(2):
            with tel.attempt(), Feed(tel) as feed:
                for line in lines("codex-exec"):
                    feed.feed(line.encode())
    attempt = "\n  attempt\n    " + TREES["codex-exec"].replace("\n", "\n    ")
    assert cap.tree() == "task fix" + attempt * 2
    assert len({span.context.span_id for span in cap.spans}) == 9


def test_feed_fails_a_run_whose_process_did_and_never_raises(cap, tel):
    feed = Feed(tel)
    for item in (lines("codex-exec")[0], None, sys, {"type": "item.completed", "item": 3}):
        feed.feed(item)
    assert feed.close(exit_code=2).format == "codex-exec"
    assert is_error(cap.span("invoke_agent codex"))
