"""A valid request of each kind in each chat protocol, with every field that Ports reads.

`run` is a turn of the thread `t` that waits for an approval, an answer and the result of the client's tool `locate`.
"""

import base64

NOTE = base64.b64encode(b"A note.").decode()
NOTE_URL = f"data:text/plain;base64,{NOTE}"
SCHEMA = {"type": "object", "properties": {"near": {"type": "string", "pattern": "^a"}}, "required": ["near"]}
TOOL = {"name": "find", "description": "Finds it.", "parameters": SCHEMA}
VERDICT = {"approved": True, "reason": "Fine.", "editedArgs": {"limit": 1}}


class Wait:
    """Of one kind: the id of the wait, and the ids that clients are given for it and for its call."""

    def __init__(self, run, kind):
        [wait], prefix = [wait for wait in run["waits"] if wait["kind"] == kind], run["id"].replace("-", "")
        self.id, self.call_id = wait["id"], wait["callId"]
        self.ref, self.call = f"{prefix}_{wait['id'].replace('-', '')}", f"{prefix}_{wait['callId']}"


def waits_of(run):
    return [Wait(run, kind) for kind in ("approval", "question", "tool_result")]


def openai(run, fresh):
    _, question, result = waits_of(run)
    file = {"type": "file", "file": {"file_data": NOTE, "filename": "a.txt"}}
    said = {"role": "user", "content": [{"type": "text", "text": fresh}]}
    earlier = [{"role": role, "content": "Hi."} for role in ("system", "user", "assistant")]
    options = {"stream": False, "stream_options": {"include_usage": True}, "n": 1, "metadata": {"plan": "free"}}
    tools = {"tools": [{"type": "function", "function": TOOL}], "tool_choice": "auto"}
    notice = f"[Run {run['id']} is waiting for an answer (call {question.call_id}).]"
    bodies = [
        {"messages": [*earlier, said], **options, **tools},
        {"messages": [said | {"content": [*said["content"], file]}], "threadId": fresh, "stream": True},
        {"messages": [said, {"role": "tool", "tool_call_id": result.call, "content": '{"at": 1}'}], "stream": False},
        {"messages": [{"role": "assistant", "content": notice}, said], "stream": True},
    ]
    return [{"model": "helper", "user": "ann", **body} for body in bodies]


def ai_sdk(run, fresh):
    approval, question, result = waits_of(run)
    text = {"type": "text", "text": "Hello."}
    file = {"type": "file", "url": NOTE_URL, "filename": "a.txt", "mediaType": "text/plain"}
    decided = {"id": approval.ref, "approved": True, "reason": "Fine."}
    parts = [
        {"type": "step-start"},
        {"type": "tool-kb_list_docs", "toolCallId": approval.call, "state": "approval-responded", "approval": decided},
        {"type": "tool-ask_user", "toolCallId": question.call, "state": "output-error", "errorText": "No."},
        {"type": "tool-locate", "toolCallId": result.call, "state": "output-available", "output": {"at": 1}},
    ]
    said, more = {"id": "m", "role": "user", "parts": [text]}, {"context": {"page": 1}, "tools": {"find": TOOL}}
    return [
        {"id": fresh, "messages": [said], "trigger": "submit-message", **more},
        {"id": fresh, "messages": [said | {"parts": [text, file]}], "trigger": "regenerate-message"},
        {"id": "t", "messages": [said, {"id": run["id"], "role": "assistant", "parts": parts}], "messageId": run["id"]},
    ]


def ag_ui(run, fresh):
    approval, question, result = waits_of(run)
    sources = [{"type": "data", "value": NOTE, "mimeType": "text/plain"}, {"type": "url", "value": NOTE_URL}]
    files = [{"type": "document", "source": source, "metadata": {"filename": "a.txt"}} for source in sources]
    said = {"id": fresh, "role": "user", "content": "Hello."}
    more = {"tools": [TOOL], "context": [{"description": "Page", "value": "Home"}], "state": {"page": 1}}
    call = {"id": result.call, "type": "function", "function": {"name": "locate", "arguments": "{}"}}
    replies = [
        {"id": result.call.partition("-")[0], "role": "assistant", "content": "A draft."},
        {"id": "a", "role": "assistant", "toolCalls": [call]},
        {"id": "b", "role": "tool", "toolCallId": result.call, "content": '{"at": 1}'},
    ]
    resume = [
        {"interruptId": approval.ref, "status": "resolved", "payload": VERDICT},
        {"interruptId": question.ref, "status": "resolved", "payload": "That one."},
    ]
    bodies = [
        {"threadId": fresh, "messages": [said], "forwardedProps": {}, **more},
        {"threadId": fresh, "messages": [said | {"content": [{"type": "text", "text": "Hello."}, *files]}]},
        {"threadId": "t", "messages": [said, *replies], "resume": resume},
        {"threadId": "t", "messages": [*replies, said], "resume": [resume[1] | {"status": "cancelled"}]},
    ]
    return [{"runId": "r", **body} for body in bodies]


def a2a(run, fresh):
    approval, _, result = waits_of(run)
    files = [{"raw": NOTE, "filename": "a.txt", "mediaType": "text/plain"}, {"url": NOTE_URL}]
    said = {"messageId": fresh, "role": "ROLE_USER", "parts": [{"text": "Hello."}, {"data": {"order": 1}}]}
    more = {
        "configuration": {"returnImmediately": False, "historyLength": 1},
        "metadata": {"subject": "ann", "context": {"page": 1}},
    }
    reply = said | {"taskId": run["id"], "contextId": "t"}
    data = [{"data": {"waitId": approval.id, **VERDICT}}, {"data": {"waitId": result.id, "output": {"at": 1}}}]
    listing = {"contextId": "t", "status": "TASK_STATE_WORKING", "pageSize": 2, "pageToken": "", "historyLength": 0}
    calls = [
        ("SendMessage", {"message": said | {"contextId": fresh}, **more}),
        ("SendStreamingMessage", {"message": said | {"parts": files}}),
        ("SendMessage", {"message": reply}),
        ("SendStreamingMessage", {"message": reply | {"parts": data}}),
        ("ListTasks", listing | {"includeArtifacts": True}),
        ("GetTask", {"id": run["id"], "historyLength": 1}),
        ("SubscribeToTask", {"id": run["id"]}),
        ("CancelTask", {"id": run["id"]}),
    ]
    return [{"jsonrpc": "2.0", "id": 1, "method": method, "params": params} for method, params in calls]
