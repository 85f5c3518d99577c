"""An ended eval, for a person: the versions side by side, and the cases that need a look."""

from collections.abc import Callable, Sequence

from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import counted, dollars, print_table, say
from ports_client import Eval, EvalCase, EvalResult, EvalVersion

EXIT_REGRESSED = 8
EXIT_UNDECIDED = 9
MAX_ANSWER_CHARACTERS = 200


def exit_code(found: Eval, cases: Sequence[EvalCase]) -> int:
    """A case without a verdict could hide a regression. A single version has no baseline but the set itself."""
    baseline, *others = found.versions
    if found.regressed or (not others and any(fails(case, baseline.version) for case in cases)):
        return EXIT_REGRESSED
    return 0 if found.status == "completed" else EXIT_UNDECIDED


def fails(case: EvalCase, version: int) -> bool:
    """Whether at least half of its repeats failed. The API gives that only as a change from the baseline."""
    failed = [result.status == "failed" for result in case.results if result.version == version]
    return any(failed) and 2 * sum(failed) >= len(failed)


def reasons(result: EvalResult) -> list[str]:
    """Why a result did not pass."""
    if result.error:
        return [result.error]
    return [
        f"{check.kind}{' (model-judged)' if check.model_judged else ''}: {check.expected}"
        + (f" -- {check.detail}" if check.detail else "")
        for check in result.checks
        if not check.passed
    ]


def show(found: Eval, cases: Sequence[EvalCase]) -> None:
    def row(label: str, value: Callable[[EvalVersion], object]) -> list[object]:
        return [label, *map(value, found.versions)]

    def row_if_any(label: str, value: Callable[[EvalVersion], int]) -> list[list[object]]:
        return [row(label, value)] if any(map(value, found.versions)) else []

    judged = any(version.judge_cost_usd for version in found.versions)
    rows = [
        row("pass rate", _pass_rate),
        *([row("cases compared", lambda version: f"{version.compared}/{found.case_count}")] if found.error else []),
        *row_if_any("model-judged", lambda version: version.model_judged),
        *row_if_any("errors", lambda version: version.errors),
        *row_if_any("skipped", lambda version: version.skipped),
        row("cost", lambda version: dollars(version.cost_usd)),
        *([row("judge's cost", lambda version: dollars(version.judge_cost_usd))] if judged else []),
        row("latency p50", lambda version: _seconds(version.latency_p50_ms)),
        row("latency p95", lambda version: _seconds(version.latency_p95_ms)),
    ]
    print_table(("", *(f"version {version.version}" for version in found.versions)), rows, empty="")
    results = [(case, result) for case in cases for result in case.results]
    _section("Regressed", "red", [pair for pair in results if pair[1].change == "regressed"])
    _section("Improved", "green", [pair for pair in results if pair[1].change == "improved"])
    last = found.versions[-1].version
    failing = [
        (c, r) for c, r in results if r.status == "failed" and not r.change and r.version == last and fails(c, last)
    ]
    _section("Failed" if len(found.versions) == 1 else "Also failing", "yellow", failing)
    _section("No verdict", "yellow", [pair for pair in results if pair[1].status == "error"])
    say()
    say((_conclusion(found), "red" if exit_code(found, cases) else "green"))


def _section(title: str, colour: str, results: Sequence[tuple[EvalCase, EvalResult]]) -> None:
    if results:
        say()
        say((title, f"bold {colour}"))
    for case, result in results:
        judged = ", model-judged" if result.model_judged else ""
        run = f"run {result.run_id}" if result.run_id else "its run is deleted"
        say("  ", (one_line(case.name), "bold"), (f"  version {result.version}{judged}, {run}", "dim"))
        for reason in reasons(result):
            say(f"    {one_line(reason)}")
        if result.status == "failed" and result.answer:
            say((f"    answer: {one_line(result.answer, MAX_ANSWER_CHARACTERS)}", "dim"))


def _conclusion(found: Eval) -> str:
    baseline, *others = found.versions
    parts = [found.error.message] if found.error else []
    if not others:
        noun = "run" if found.repeats > 1 else "case"
        parts.append(f"Version {baseline.version} passed {baseline.passed} of {counted(baseline.cases, noun)}.")
    for version in others:
        changes = f"{counted(version.regressions, 'regression')} and {counted(version.improvements, 'improvement')}"
        among = "" if version.compared == found.case_count else f", in {version.compared} of {found.case_count} cases"
        parts.append(
            f"Version {version.version} has {changes} against version {baseline.version}{among}."
            if version.compared
            else f"Version {version.version} was compared with version {baseline.version} on no case."
        )
    if undecided := sum(version.errors + version.skipped for version in found.versions):
        parts.append(f"There is no verdict on {counted(undecided, 'result')}.")
    return " ".join(parts)


def _pass_rate(version: EvalVersion) -> str:
    if version.pass_rate is None:
        return f"unknown ({version.passed + version.failed} of {version.cases} judged)"
    return f"{version.passed * 100 // version.cases}% ({version.passed}/{version.cases})"


def _seconds(milliseconds: int | None) -> str | None:
    return None if milliseconds is None else f"{milliseconds / 1000:.2f} s"
