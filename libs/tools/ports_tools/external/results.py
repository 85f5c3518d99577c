"""What a run takes from the result of a call, and how a large one is cut down to that as soon as it has arrived."""

from mcp import types

from ports_common.base.text import dump_json, load_json
from ports_tools.tool import MAX_RESULT_CHARACTERS

# For the note and the JSON around a result that was cut.
_WRAPPING_CHARACTERS = 200


def output_of(result: types.CallToolResult) -> object:
    structured = result.structured_content
    if structured not in (None, {}, [], ""):
        return structured
    text = text_of(result)
    return text if structured is None or text.strip() not in ("", dump_json(structured)) else structured


def text_of(result: types.CallToolResult) -> str:
    return "\n".join(map(_block_text, result.content))


def condense(message: bytes) -> bytes | None:
    """The same reply with no more in it than a step keeps, or None if this is not a tool's finished result."""
    try:
        reply = load_json(message)
        if "error" in reply or reply["result"].get("resultType", "complete") != "complete":
            return None
        result = types.CallToolResult.model_validate(reply["result"], by_name=False)
        kept = {name: reply["result"][name] for name in ("resultType", "isError") if name in reply["result"]}
        envelope = {"jsonrpc": reply["jsonrpc"], "id": reply["id"]}
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    output = text_of(result)[:MAX_RESULT_CHARACTERS] if result.is_error else _cut(output_of(result))
    if isinstance(output, str):
        kept["content"] = [{"type": "text", "text": output}]
    else:
        kept |= {"content": [], "structuredContent": output}
    return dump_json({**envelope, "result": kept}).encode()


def _cut(output: object) -> object:
    """Small enough, escapes included, that the step need not cut it again."""
    text = output if isinstance(output, str) else dump_json(output)
    if len(text) <= MAX_RESULT_CHARACTERS:
        return output
    kept = room = MAX_RESULT_CHARACTERS - _WRAPPING_CHARACTERS
    while (escaped := len(dump_json(text[:kept]))) > room:
        kept = kept * room // escaped
    return {"cut": f"This result had {len(text)} characters. Only the first {kept} are kept.", "text": text[:kept]}


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out: Ports passes on text only]"
