"""A whole integration. `tel.instrument()` finds it through the entry point in pyproject.toml."""

import tinyagent

from runspan import Usage
from runspan.events import Chat, Dispatch, Tool
from runspan.integrations import Host


def install(host: Host) -> None:
    def run(wrapped, agent, args, kwargs):
        question = args[0] if args else kwargs.get("question")
        dispatch = Dispatch(name=agent.name)
        with host.start(dispatch, input=question, session=kwargs.get("thread")) as step:
            answer = wrapped(*args, **kwargs)
            step.record(output=answer)
            return answer

    def ask(wrapped, agent, args, kwargs):
        with host.start(Chat(provider="openai"), input=args[0]) as step:
            reply = wrapped(*args, **kwargs)
            # A reply of a shape that we did not expect must not break the agent.
            with host.guard("reading a reply"):
                used = reply["usage"]
                step.record(
                    model=reply["model"],
                    output=reply["choices"][0]["message"],
                    usage=Usage(input=used["prompt_tokens"], output=used["completion_tokens"]),
                )
            return reply

    def use(wrapped, agent, args, kwargs):
        tool = Tool(name=kwargs["name"], call_id=args[0])
        with host.start(tool, input=kwargs["arguments"]) as step:
            result = wrapped(*args, **kwargs)
            step.record(output=result)
            return result

    host.control_flow[tinyagent.NeedsApproval] = "paused"
    host.patch(tinyagent.Agent, "run", run)
    host.patch(tinyagent.Agent, "ask", ask)
    host.patch(tinyagent.Agent, "use", use)
