"""An ended eval, for a person: the versions side by side, and the cases that need a look."""

from collections.abc import Callable, Sequence

from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import counted, dollars, print_table, say
from ports_client import Eval, EvalCase, EvalResult, EvalVersion

EXIT_REGRESSED = 8
EXIT_UNDECIDED = 9
MAX_ANSWER_CHARACTERS = 200


def exit_code(found: Eval) -> int:
    """A case without a verdict could hide a regression. A single version has no baseline but the set itself."""
    if found.regressed or (len(found.versions) == 1 and found.versions[0].failed):
        return EXIT_REGRESSED
    return EXIT_UNDECIDED if _undecided(found) or found.status != "completed" else 0


def reasons(result: EvalResult) -> list[str]:
    """Why a result did not pass."""
    return (
        [result.error]
        if result.error
        else [
            f"{check.kind}{' (model-judged)' if check.model_judged else ''}: {check.expected}"
            + (f" -- {check.detail}" if check.detail else "")
            for check in result.checks
            if not check.passed
        ]
    )


def show(found: Eval, cases: Sequence[EvalCase]) -> None:
    def row(label: str, value: Callable[[EvalVersion], object]) -> list[object]:
        return [label, *map(value, found.versions)]

    def row_if_any(label: str, value: Callable[[EvalVersion], int]) -> list[list[object]]:
        return [row(label, value)] if any(map(value, found.versions)) else []

    judged = any(version.judge_cost_usd for version in found.versions)
    rows = [
        row("pass rate", _pass_rate),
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
    failing = [(c, r) for c, r in results if r.status == "failed" and not r.change and r.version == last]
    _section("Failed" if len(found.versions) == 1 else "Also failing", "yellow", failing)
    _section("No verdict", "yellow", [pair for pair in results if pair[1].status == "error"])
    say()
    say((_conclusion(found), "red" if exit_code(found) else "green"))


def _section(title: str, colour: str, results: Sequence[tuple[EvalCase, EvalResult]]) -> None:
    if results:
        say()
        say((title, f"bold {colour}"))
    for case, result in results:
        judged = ", model-judged" if result.model_judged else ""
        say("  ", (one_line(case.name), "bold"), (f"  version {result.version}{judged}, run {result.run_id}", "dim"))
        for reason in reasons(result):
            say(f"    {one_line(reason)}")
        if result.status == "failed" and result.answer:
            say((f"    answer: {one_line(result.answer, MAX_ANSWER_CHARACTERS)}", "dim"))


def _conclusion(found: Eval) -> str:
    baseline, *others = found.versions
    parts = [found.error.message] if found.error else []
    if not others:
        parts.append(f"Version {baseline.version} passed {baseline.passed} of {counted(baseline.cases, 'case')}.")
    for version in others:
        changes = f"{counted(version.regressions, 'regression')} and {counted(version.improvements, 'improvement')}"
        parts.append(f"Version {version.version} has {changes} against version {baseline.version}.")
    if undecided := _undecided(found):
        parts.append(f"There is no verdict on {counted(undecided, 'result')}.")
    return " ".join(parts)


def _undecided(found: Eval) -> int:
    return sum(version.errors + version.skipped for version in found.versions)


def _pass_rate(version: EvalVersion) -> str | None:
    verdicts = version.passed + version.failed
    return f"{version.passed * 100 // verdicts}% ({version.passed}/{verdicts})" if verdicts else None


def _seconds(milliseconds: int | None) -> str | None:
    return None if milliseconds is None else f"{milliseconds / 1000:.2f} s"
