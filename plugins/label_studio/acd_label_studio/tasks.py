"""Presents a pair to Label Studio: the layout of the page, the task, and its pre-annotation."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from acd_core import Kind
from acd_core.support.text import printable
from acd_core.tuning import Tuning
from acd_label_studio.workspace import Candidate, clip_url
from acd_learning.selection import Order

# This is also the backend's title, because Label Studio orders tasks by score only while the two are the same.
MODEL_VERSION = "acd"
# The verdicts are in order from the closest copy to no copy, which `labels.resolve` relies on.
VERDICTS = {
    "exact": Kind.EXACT,
    "near_exact": Kind.NEAR_EXACT,
    "easy": Kind.EDITED_EASY,
    "hard": Kind.EDITED_HARD,
    "not_copy": None,
}
CONFIG = """<View>
  <Header value="Does A copy B?" size="3"/>
  <Header value="$a_title" size="5"/>
  <Labels name="span_a" toName="audio_a"><Label value="match" hotkey="q" background="#1a9850"/></Labels>
  <Audio name="audio_a" value="$a" hotkey="a"/>
  <Header value="$b_title" size="5"/>
  <Labels name="span_b" toName="audio_b"><Label value="match" hotkey="w" background="#1a9850"/></Labels>
  <Audio name="audio_b" value="$b" hotkey="b"/>
  <Choices name="verdict" toName="audio_a" choice="single-radio" required="true" showInline="true">
    <Choice value="exact" hotkey="1" hint="The same samples"/>
    <Choice value="near-exact" alias="near_exact" hotkey="2" hint="Only re-encoded, or at another level"/>
    <Choice value="easy" hotkey="3" hint="Edited, and easy to recognise"/>
    <Choice value="hard" hotkey="4" hint="Edited, and hard to recognise"/>
    <Choice value="not a copy" alias="not_copy" hotkey="5" hint="Another recording, however alike"/>
  </Choices>
  <Header value="Keys: a and b play, 1 to 5 change the verdict, Ctrl+Enter submits, Ctrl+Space skips" size="5"/>
</View>"""


def task(candidate: Candidate, prefix: str, tuning: Tuning, order: Order) -> dict[str, Any]:
    """Return the task to import for a pair. Side a is the query, and side b is the reference."""
    data = {"acd_pair": candidate.key}
    for side, path, clip in zip("ab", (candidate.query, candidate.reference), candidate.clip_names, strict=True):
        data |= {side: clip_url(prefix, clip), f"{side}_title": f"{side.upper()}: {printable(Path(path).name)}"}
    return {"data": data, "predictions": [prediction(candidate, tuning, order)]}


def prediction(candidate: Candidate, tuning: Tuning, order: Order) -> dict[str, Any]:
    """Return the model's guess as a pre-annotation. Its score is the pair's place in `order`, and not its odds."""
    match = candidate.match
    logits = tuning.logits(match)
    kind = max(filter(None, logits), key=logits.__getitem__) if tuning.log_odds(match) > 0 else None
    verdict = next(name for name, each in VERDICTS.items() if each == kind)
    result: list[dict[str, Any]] = [
        {"from_name": "verdict", "to_name": "audio_a", "type": "choices", "value": {"choices": [verdict]}}
    ]
    # The regions are marked even when the guess is no copy, because they show people where to listen.
    if match:
        spans_s = candidate.shown_spans_s()
        for side, (start_s, end_s), offset_s in zip("ab", spans_s, candidate.offsets_s, strict=True):
            value = {"start": max(0, start_s - offset_s), "end": end_s - offset_s, "labels": ["match"]}
            names = {"id": side, "from_name": f"span_{side}", "to_name": f"audio_{side}"}
            result.append(names | {"type": "labels", "value": value})
    return {"model_version": MODEL_VERSION, "score": order.score(logits.values(), candidate.key), "result": result}
