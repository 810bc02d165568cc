from evalkit.drivers.model.wire import Reply, Tokens, ToolCall, Wire


class MyWire(Wire):
    path = "/generate"

    def request(self, system, tools, history):
        return {"model": self.model.name, "system": system, "tools": tools, "messages": history}

    def read(self, body):
        calls = [ToolCall(call["id"], call["name"], call["arguments"]) for call in body["calls"]]
        echo = {"role": "assistant", "content": body["text"], "calls": body["calls"]}
        return Reply(body["text"], calls, echo=[echo])

    def results(self, results):
        return [{"role": "tool", "id": result.call.id, "content": result.text} for result in results]

    def tokens(self, body):  # optional; without it, tokens and cost are unknown
        return Tokens(input=body["tokens_in"], output=body["tokens_out"])
