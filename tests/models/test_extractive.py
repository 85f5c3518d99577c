"""The built-in model that searches and quotes."""

import json

import pytest

from ports_common.base.settings import ModelSettings
from ports_common.runs.conversation import AssistantMessage, UserMessage
from ports_models.catalog import open_models
from ports_models.extractive.answer import Passage, write_answer
from ports_models.extractive.driver import CANNOT_SEARCH, NOTHING_FOUND
from tests.models.conversation import Conversation

QUESTION = "How long do refunds take?"
RESULTS = [
    {"ref": 4, "title": "Shipping", "text": "Parcels leave on weekdays. We ship to most countries."},
    {"ref": 5, "title": "Returns", "text": "Keep the box.\n\nA **refund** takes\nfive days. Banks may add two."},
]
ANSWER = "A refund takes five days. Banks may add two. [5]"


@pytest.fixture
async def chat(streamed):
    async with open_models(ModelSettings()) as models:
        yield Conversation(models["default"], QUESTION, streamed=streamed)


async def test_it_searches_then_quotes_for_nothing(chat):
    search = await chat.turn(result=json.dumps({"results": RESULTS}))
    answer = await chat.call()

    assert [(call.name, json.loads(call.arguments)) for call in search.calls] == [("kb_search", {"query": QUESTION})]
    assert (answer.text, answer.finish) == (ANSWER, "stop")
    assert chat.model.prices.cost(answer.usage) == chat.model.prices.worst_output_usd == 0


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ('{"results": []}', NOTHING_FOUND),
        ('{"error": "Denied by Ann."}', "I could not search the documents: Denied by Ann."),
        ("The search timed out.", "I could not search the documents: The search timed out."),
        (json.dumps({"results": [*RESULTS, {"ref": 6, "text": "Cut off here"}]})[:-8] + "\n[cut]", ANSWER),
    ],
    ids=["nothing", "denied", "error", "cut"],
)
async def test_it_says_what_became_of_the_search(chat, result, text):
    await chat.turn(result=result)
    assert (await chat.call()).text == text


async def test_a_correction_or_a_wrap_up_is_not_a_new_question(chat):
    await chat.turn(result=json.dumps({"results": RESULTS}))
    await chat.call()
    chat.messages.append(UserMessage(("Cite the parcels we ship.",)))
    assert (await chat.turn()).text == (await chat.call(allow_tools=False)).text == ANSWER


async def test_in_a_thread_it_searches_for_the_latest_task(chat):
    chat.messages += [AssistantMessage((ANSWER,)), UserMessage(("And shipping?",))]
    assert json.loads((await chat.call()).calls[0].arguments) == {"query": "And shipping?"}


async def test_without_a_search_it_says_so(chat):
    assert (await chat.turn(allow_tools=False)).text == CANNOT_SEARCH
    chat.tools = ()
    assert (await chat.call()).text == CANNOT_SEARCH


async def test_it_answers_from_passages_that_come_with_the_question(chat):
    chat.tools = ()
    chat.messages[-1] = UserMessage((json.dumps({"question": QUESTION, "results": RESULTS}),))
    assert (await chat.call()).text == ANSWER


async def test_it_stops_at_max_tokens(chat):
    await chat.turn(result=json.dumps({"results": RESULTS}))
    reply = await chat.call(max_tokens=2)
    assert (reply.text, reply.finish) == ("A refund", "length")


@pytest.mark.parametrize(
    ("question", "text", "answer"),
    [
        (
            "How do I install it?",
            "Old news.\n\n## Setup\n\nInstall it like this:\n\n```sh\nmake install\n```\n\nUnrelated.",
            "Install it like this [1]:\n\n```sh\nmake install\n```",
        ),
        (
            "Which plans are there?",
            "There are two plans:\n\n- Free, for one person.\n- Team.\n\nCall us.",
            "There are two plans [1]:\n\n- Free, for one person.\n- Team.",
        ),
        (
            "What is the lease?",
            "| Setting | Default | Meaning |\n|---|---|---|\n| `POOL` | 5 | Size |\n| `LEASE` | 10 | Seconds |",
            "From Handbook [1]:\n\n| Setting | Default | Meaning |\n|---|---|---|\n| `LEASE` | 10 | Seconds |",
        ),
        ("What is the lease?", "| `POOL` | Size |\n| `LEASE` | Seconds |", "`LEASE`: Seconds [1]"),
        (
            "When does it expire?",
            "Hello there. A key is [made](keys.md) once, e.g. By `a. B`. It expires in May [7].",
            "A key is made once, e.g. By `a. B`. It expires in May (7). [1]",
        ),
        (
            "Can I bring a dog?",
            "**Can I bring a dog?**\n\nOnly on Fridays.",
            "Can I bring a dog?\n\nOnly on Fridays. [1]",
        ),
        ("What about parking?", "Welcome.\n\n## Parking\n\nUse level two.", "Use level two. [1]"),
        ("退款要多久", "我们周末休息。退款需要五天。", "退款需要五天。 [1]"),
    ],
    ids=["code", "list", "table", "headless-table", "sentences", "faq", "heading", "chinese"],
)
def test_a_quote_from_markdown_stands_on_its_own(question, text, answer):
    assert write_answer(question, [Passage(1, "Handbook", text)]) == answer


def test_the_same_words_in_two_passages_are_quoted_once():
    passages = [Passage(1, "", "Refunds take five days."), Passage(2, "", "Refunds take five days.")]
    assert write_answer(QUESTION, passages) == "Refunds take five days. [1]"
