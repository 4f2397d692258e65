"""Stand-ins for Jaeger and Tempo, with the limits that their sources describe.

Run number n begins at `starts[n - 1]`, in seconds.
"""

import time
from datetime import datetime
from urllib.parse import urlsplit

from support.services import as_json

MINUTE, HOUR, DAY = 60, 3600, 86_400


def ago(seconds):
    return int(time.time()) - seconds


def stored(numbers, starts, spans=1):
    def text(key, value):
        return {"key": key, "value": {"stringValue": value}}

    def span(number, step):
        start_ns = starts[number - 1] * 10**9 + step * 10**6
        return {
            "traceId": f"{number:032x}",
            "spanId": f"{number:08x}{step + 1:08x}",
            "parentSpanId": f"{number:08x}{1:08x}" if step else "",
            "name": "chat m" if step else "invoke_agent helper",
            "startTimeUnixNano": str(start_ns),
            "endTimeUnixNano": str(start_ns + (10**5 if step else 10**8)),
            "attributes": [text("gen_ai.operation.name", "chat" if step else "invoke_agent")],
        }

    held = {"spans": [span(number, step) for number in numbers for step in range(spans)]}
    resource = {"attributes": [text("service.name", "shop")]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [held]}]}


def jaeger(starts, *, spans=1, on_cassandra=False, widest_s=None):
    """Cassandra's index has a row for each span, of which it reads three times the depth.

    Elasticsearch is given the name of each index of the window in one line, of 4,096 bytes at most.
    """

    def answer(request):
        def asked(old, new):
            return request.query.get(f"query.{new}") or request.query[f"query.{old}"]

        def second(old, new):
            return datetime.fromisoformat(asked(old, new).replace("Z", "+00:00")).timestamp()

        if urlsplit(request.path).path == "/api/v3/services":
            return as_json({"services": ["shop"]})
        if urlsplit(request.path).path != "/api/v3/traces":
            return as_json({"result": stored([int(request.path[-32:], 16)], starts, spans)})
        start, end = (
            second("start_time_min", "startTimeMin"),
            second("start_time_max", "startTimeMax"),
        )
        if widest_s and end - start > widest_s:
            said = "search services failed: An HTTP line is larger than 4096 bytes."
            return as_json({"error": {"httpCode": 500, "message": said}}, 500)
        depth = int(asked("search_depth", "searchDepth"))
        rows = [(at + step / 1000, n) for n, at in enumerate(starts, 1) for step in range(spans)]
        rows = sorted((row for row in rows if start <= row[0] <= end), reverse=True)
        numbers = list({number: None for _, number in rows[: 3 * depth if on_cassandra else None]})
        if not numbers:
            return as_json({"error": {"httpCode": 404, "message": "No traces found"}}, 404)
        return as_json({"result": stored(numbers[:depth], starts, spans)})

    return answer


def tempo(starts, *, late_s=0, widest_s=7 * DAY, cutoff_s=0):
    """A search must meet both the trace and its block, which begins 2 minutes before it arrived.

    A window that begins after `now - cutoff_s` stands for the last 15 minutes.
    """
    searches = []

    def answer(request):
        if urlsplit(request.path).path != "/api/search":
            return as_json({"trace": stored([int(request.path[-32:], 16)], starts)})
        searches.append(request)
        if len(searches) > 200:  # This is not Tempo's. It only ends the case early.
            return 400, {}, b"the stand-in has been searched 200 times"
        start, end = int(request.query["start"]), min(int(request.query["end"]), ago(cutoff_s))
        start = ago(15 * MINUTE) if start > end else start
        if end - start > widest_s:
            said = f"exceeds {widest_s // HOUR}h0m0s. received start={start} end={end}"
            return 400, {}, f"range specified by start and end {said}".encode()
        found = [
            {"traceID": f"{number:x}", "startTimeUnixNano": str(at * 10**9)}
            for number, at in enumerate(starts, 1)
            if start <= at <= end and at + late_s - 2 * MINUTE <= end
        ]
        return as_json({"traces": found[: int(request.query["limit"])]})

    return answer
