"""A very small agent framework, which stands for the one that you want to trace."""


class NeedsApproval(Exception):
    """A tool raises this to wait for a person. It is no failure."""


class Agent:
    """`model` takes Chat Completions messages, and returns a Chat Completions reply."""

    def __init__(self, name, model, tools):
        self.name, self.model = name, model
        self.tools = {tool.__name__: tool for tool in tools}

    def run(self, question, *, thread=None):
        messages = [{"role": "user", "content": question}]
        while True:
            message = self.ask(messages)["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            messages.append(message)
            for call in message["tool_calls"]:
                result = self.use(call["id"], **call["function"])
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def ask(self, messages):
        return self.model(messages)

    def use(self, call_id, name, arguments):
        return self.tools[name](**arguments)
