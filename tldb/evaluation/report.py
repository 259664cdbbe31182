"""An evaluation as one HTML page, which has no scripts and loads nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from tldb.evaluation.plots import COLOURS, chart
from tldb.evaluation.result import Evaluation

_STYLE = f"""
* {{ box-sizing: border-box }}
body {{ margin: 0; background: #f5f6f8; color: #1c2430; font: 15px/1.5 system-ui, sans-serif }}
main {{ max-width: 1040px; margin: auto; padding: 36px 20px }}
h1 {{ margin: 0; font-size: 26px; line-height: 1.25; overflow-wrap: anywhere }}
h2 {{ margin: 0; font-size: 17px }}
p {{ margin: 2px 0 14px }}
p, small, dt, th, .legend {{ color: #5b6676 }}
small {{ display: block; font-size: 13px }}
dl {{ display: grid; grid-template-columns: max-content 1fr; gap: 2px 18px; margin: 12px 0 0 }}
dd {{ margin: 0; overflow-wrap: anywhere }}
section {{ margin-top: 18px; padding: 18px 22px; background: #fff; border: 1px solid #dfe3e9; border-radius: 8px }}
.metrics {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); gap: 18px }}
.metrics b {{ display: block; font-size: 26px; font-weight: 600 }}
.plots {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(340px, 100%), 1fr)); column-gap: 18px }}
svg {{ display: block; width: 100%; max-width: 480px; margin: auto; font-size: 12px; fill: #5b6676 }}
.axis {{ text-anchor: middle; fill: #1c2430 }}
.grid {{ stroke: #e8ebf0 }}
.diagonal {{ stroke: #8b95a3; stroke-dasharray: 5 4 }}
.legend {{ display: flex; flex-wrap: wrap; justify-content: center; gap: 0 18px; font-size: 13px }}
.legend i {{ display: inline-block; width: 20px; margin-right: 6px; border-top: 2px solid; vertical-align: middle }}
.legend .dashed {{ border-top: 2px dashed #8b95a3 }}
table {{ width: 100%; border-collapse: collapse }}
th {{ font-size: 13px; font-weight: 500; text-align: left }}
td {{ border-top: 1px solid #e8ebf0 }}
td, th {{ padding: 7px 14px 7px 0 }}
.weight {{ width: 1%; text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }}
.bar {{ width: 18%; min-width: 60px }}
.bar div {{ padding: 4px 0; background: linear-gradient(#8b95a3 0 0) center / 1px 100% no-repeat }}
.bar i {{ display: block; height: 12px; background: {COLOURS[0]} }}
.bar .negative {{ background: {COLOURS[1]} }}
code, pre {{ font: 13px/1.5 ui-monospace, Menlo, Consolas, monospace; overflow-wrap: anywhere }}
pre {{ margin: 10px 0 0; white-space: pre-wrap }}
pre span {{ display: block; min-height: 1.5em; padding-left: 4ch; text-indent: -4ch }}
@media print {{ body {{ background: #fff }} tr, .plots {{ break-inside: avoid }} }}
"""
_MEANINGS = {
    "log_loss": "lower is better",
    "auroc": "0.5 is chance, 1 is perfect",
    "auc_pr": "chance is the share of positives",
    "precision_at_k": "positives among the highest ranked",
    "calibration_error": "the mean gap, predicted to actual",
    "accuracy": "the likeliest class was right",
    "mae": "the mean absolute error",
    "rmse": "the root mean squared error",
}
_CALIBRATION = {
    "binary": ("predicted probability", "share that are positive"),
    "classes": ("probability of the likeliest class", "share where it was right"),
    "number": ("mean prediction", "mean actual value"),
}


class RuleLine(NamedTuple):
    weight: float
    text: str
    comment: str


def report_html(
    evaluation: Evaluation, title: str, facts: Mapping[str, str], rules: Sequence[RuleLine], program_text: str
) -> str:
    listed = "".join(f"<dt>{escape(name)}</dt><dd>{escape(value)}</dd>" for name, value in facts.items())
    program = "".join(f"<span>{escape(line)}</span>" for line in program_text.splitlines())
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>",
        f"<main>\n<h1>{escape(title)}</h1>\n<dl>{listed}</dl>",
        _metrics(evaluation),
        f'<div class="plots">{_calibration(evaluation)}{_lift(evaluation)}</div>',
        _rules(rules),
        _section("Program", "", f"<pre>{program}</pre>"),
        "</main>\n</html>\n",
    ]
    return "\n".join(parts)


def _section(heading: str, note: str, content: str) -> str:
    return f"<section><h2>{heading}</h2>{note and f'<p>{note}</p>'}\n{content}</section>"


def _metrics(evaluation: Evaluation) -> str:
    cards = []
    for name in (name for name in evaluation.metrics if name in _MEANINGS):
        label, value, interval = evaluation.cells(name)
        notes = [interval, _MEANINGS[name]]
        if (base := f"base_{name}") in evaluation.metrics:
            notes.append(
                f"{evaluation.cells(base)[1]} for the {'mean' if evaluation.kind == 'number' else 'base rate'}"
            )
        cards.append(f"<div>{label}<b>{value}</b>{''.join(f'<small>{note}</small>' for note in notes)}</div>")
    note = f"On {evaluation.summary}. Under each figure is its 95% bootstrap interval."
    return _section("Metrics", note, f'<div class="metrics">{"".join(cards)}</div>')


def _calibration(evaluation: Evaluation) -> str:
    points = [(group["predicted"], group["actual"]) for group in evaluation.calibration]
    shares = evaluation.kind != "number"
    plot = chart({"model": points}, _CALIBRATION[evaluation.kind], "perfect", shares=shares, dots=True)
    note = "Each dot is about a tenth of the examples, in order of their predictions. Near the diagonal is good."
    return _section("Calibration" if shares else "Predicted against actual", note, plot)


def _lift(evaluation: Evaluation) -> str:
    if not evaluation.gains:
        return ""
    if evaluation.kind == "binary":
        found = next(found for share, found in evaluation.gains["model"] if share >= 0.1)
        note = (
            f"The top 10% of the examples hold {found:.0%} of the positives: {found / 0.1:.1f} times as many as chance."
        )
    else:
        note = "How much of each common class is found by taking the examples in order of its probability."
    axes = "share of examples, likeliest first", "share found"
    return _section("Lift", note, chart(evaluation.gains, axes, "chance", shares=True))


def _rules(rules: Sequence[RuleLine]) -> str:
    if not rules:
        return ""
    largest = max(abs(rule.weight) for rule in rules) or 1
    rows = ['<tr><th class="weight">weight</th><th></th><th>rule</th></tr>']
    for weight, text, comment in rules:
        width = 50 * abs(weight) / largest
        side, start = ("negative", 50 - width) if weight < 0 else ("positive", 50)
        bar = f'<i class="{side}" style="margin-left:{start:.1f}%;width:{width:.1f}%"></i>'
        rows.append(
            f'<tr><td class="weight">{weight:+,.4g}</td><td class="bar"><div>{bar}</div></td>'
            f"<td><code>{escape(text)}</code><small>{escape(comment)}</small></td></tr>"
        )
    note = "Each rule that applies to an example adds to its score: blue raises it, and orange lowers it."
    return _section("Rules", note, "<table>" + "\n".join(rows) + "</table>")
