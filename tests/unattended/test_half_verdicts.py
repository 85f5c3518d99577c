"""A judge's verdict counts only if the judge finished."""

from tests.support.model_server import Reply
from tests.support.unattended import case, finished, results, start_eval


async def test_a_judge_that_was_cut_off_is_asked_again(api, http, model):
    judge = model.script([Reply('{"passed": true}', finish="length"), '{"passed": false}'])
    report = await finished(http, await start_eval(http, [case(model.script(), rubric=judge.task)]))
    [[result]] = (await results(http, report)).values()
    assert (result["status"], len(judge.requests)) == ("failed", 2)
