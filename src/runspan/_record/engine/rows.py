"""Where each evaluator row goes, and which checks are worth exporting."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from runspan._core.events import Check, Content, Coverage, Evidence, Finding, Validation, kinds
from runspan._core.events.rows import Row
from runspan._core.wire.replies import added
from runspan._core.wire.shapes import read_definitions
from runspan._record.engine.nodes import Node

_COUNTS = ("checked", "findings", "not_applicable", "unreachable", "synthetic")
MAX_CHECKS = 1024


def place(node: Node, row: Row, open_nodes: Mapping[str, Node]) -> tuple[Node, Row]:
    """The scope that the row belongs on, and the row without names that a model made up."""
    run = node.run
    match row:
        case Coverage():
            if row.try_instead is not None and not _is_tool(row.try_instead, node):
                row = replace(row, try_instead=None, try_instead_unknown=True)
            call = open_nodes.get(run.span_ids.get(row.call_id, ""))
            return call or (row.call_id is None and node.nearest(kinds.TOOL)) or node, row
        case Finding():
            if (
                row.call_id is not None
                and row.call_id not in run.span_ids
                and not run.forgot_span_ids
            ):
                row = replace(row, call_id=None, unknown_id=True)
            return _agent(node), row
        case Evidence():
            return node.nearest(kinds.TURN) or node, row
        case Check():
            return _agent(node), row
        case Validation() if row.issue_count is None and row.issues:
            return node, replace(row, issue_count=len(row.issues))
    return node, row


def _agent(node: Node) -> Node:
    """The nearest open agent, or else the root."""
    return next((above for above in node.upwards() if above.kind.agent or above.place.root), node)


def _is_tool(name: str, node: Node) -> bool:
    offered = node.run.offered_tools
    offered = offered.value if isinstance(offered, Content) else offered
    return name in node.gate.tools.rules or any(
        d["name"] == name for d in read_definitions(offered or ())
    )


def add_check(node: Node, row: Check) -> None:
    """Adds a check's counts to the scope's earlier row of the same name and stage."""
    checks, key = node.tally.checks, (row.name, row.stage)
    if earlier := checks.get(key):
        counts = {f: (getattr(earlier, f), getattr(row, f)) for f in _COUNTS}
        row = replace(row, **{field: added(*pair) for field, pair in counts.items()})
    if earlier or len(checks) < MAX_CHECKS:
        checks[key] = row


def exported_checks(node: Node, every: bool) -> list[Check]:
    """Checkers that found something, or that saw nothing although a model was called."""
    asked_a_model = bool(node.agent.model_calls or node.beneath or node.draft.result.usage)
    return [
        row
        for row in node.tally.checks.values()
        if every or row.findings or (asked_a_model and not (row.checked or row.not_applicable))
    ]
