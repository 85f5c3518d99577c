"""An ended eval as JUnit XML: a suite for each version, with a test for each case."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ports_cli.client.eval_report import fails, reasons
from ports_cli.output.safe_text import one_line, printable
from ports_client import Eval, EvalCase, EvalResult

# XML cannot hold these two, even escaped. `printable` sees to the rest of that kind.
_NOT_XML = str.maketrans(dict.fromkeys("\ufffe\uffff", "\ufffd"))


def as_junit(found: Eval, cases: Sequence[EvalCase]) -> bytes:
    root = Element("testsuites", name=found.set)
    for version in found.versions:
        name = f"{found.set}.{found.agent}.v{version.version}"
        results = [(case, result) for case in cases for result in case.results if result.version == version.version]
        tags = [_tag(case, result) for case, result in results]
        suite = SubElement(
            root,
            "testsuite",
            name=name,
            tests=str(len(results)),
            failures=str(tags.count("failure")),
            errors=str(tags.count("error")),
            time=_seconds(sum(result.latency_ms or 0 for _, result in results)),
            timestamp=f"{found.created_at:%Y-%m-%dT%H:%M:%S}",
        )
        for (case, result), tag in zip(results, tags, strict=True):
            _add_test(suite, name, case.name + (f" #{result.repeat}" if found.repeats > 1 else ""), result, tag)
    indent(root)
    return tostring(root, "unicode", xml_declaration=True).translate(_NOT_XML).encode() + b"\n"


def _tag(case: EvalCase, result: EvalResult) -> str | None:
    if result.status == "failed":
        # The second is Surefire's element for a failed attempt at a test that did not fail.
        return "failure" if fails(case, result.version) else "flakyFailure"
    # A case that was skipped could hide a regression, and a gate takes `skipped` for a success.
    return "error" if result.status in ("error", "skipped") else None


def _add_test(suite: Element, suite_name: str, name: str, result: EvalResult, tag: str | None) -> None:
    test = SubElement(suite, "testcase", classname=suite_name, name=one_line(name), time=_seconds(result.latency_ms))
    if tag:
        why = reasons(result) or [
            "The eval was stopped first." if result.status == "skipped" else "Its run is deleted."
        ]
        outcome = SubElement(test, tag, message=one_line(why[0]))
        outcome.set("type", "regressed" if (result.change, result.status) == ("regressed", "failed") else result.status)
        outcome.text = printable("\n".join(why))
    if result.run_id:
        judged = " (model-judged)" if result.model_judged else ""
        SubElement(test, "system-out").text = printable(f"Run {result.run_id}{judged}\n{result.answer or ''}")


def _seconds(milliseconds: int | None) -> str:
    return f"{(milliseconds or 0) / 1000:.3f}"
