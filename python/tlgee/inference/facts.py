"""What a summary says of the samples."""

import numpy as np

from tlgee.data import Samples
from tlgee.data.strata import FIRST_STRATUM
from tlgee.estimands.base import Question
from tlgee.estimands.scorer import Method


def sample_facts(samples: Samples) -> list[str]:
    target = f"Target rows: {samples.m:,}"
    if samples.margins is not None:
        size = "taken as exact" if np.isnan(samples.total) else f"of {samples.total:,.0f} people"
        target = f"Target: margins, {size}"
    elif samples.cells is not None:
        target = f"Target: {len(np.unique(samples.cells)):,} cells of {samples.total:,.0f} people"
    elif samples.arms is not None and samples.origins is not None:
        own = [samples.arms.names[k] for k in np.unique(samples.arms.codes[samples.origins])]
        whose = "" if len(own) == len(samples.arms) else f" with {' or '.join(own)}"
        target = f"Target: the source's {samples.m:,} rows{whose}"
    facts = [f"Source rows: {samples.n:,}", target]
    clusters = [each for each in _clusters(samples) if each is not None]
    if clusters:
        alone = ["", " in the source", " in the target"][
            0 if len(clusters) == 2 else 1 + (samples.designs[0].clusters is None)
        ]
        facts.append(f"Clusters{alone}: {len(np.unique(np.concatenate(clusters))):,}")
    if any(design.strata is not None for design in samples.designs):
        facts.append(f"Strata: {np.count_nonzero(samples.strata.sizes[FIRST_STRATUM:]):,}")
    if samples.arms is None:
        return ["   ".join(facts)]
    sizes = zip(samples.arms.names, np.bincount(samples.arms.codes), strict=True)
    return ["   ".join(facts), f"Arms: {', '.join(f'{name} ({size:,})' for name, size in sizes)}"]


def scope_fact(method: Method) -> str:
    if method.in_hand:
        return "Scope: the sample, that is, the target's own rows"
    sample = "target" if method.uses_ratio or method.imputes or method.of_labels else "source"
    return f"Scope: the population that the {sample} was drawn from"


def labels_fact(count: int, method: str) -> str:
    use = {
        "drw-mi": "taken as a random part of it; the source only narrows the intervals",
        "labels": "taken as a random part of it",
        "pooled": "taken to follow the source's law of Y given X",
    }
    return f"Labels in the target: {count:,}, {use.get(method, 'which this method does not use')}"


def _clusters(samples: Samples) -> list[np.ndarray | None]:
    """Each sample's own, if the user gave them."""
    if samples.clusters is None:
        return [None, None]
    pairs = zip(np.split(samples.clusters, [samples.n]), samples.designs, strict=True)
    return [None if design.clusters is None else np.unique(codes) for codes, design in pairs]


def design_notes(samples: Samples, questions: list[Question]) -> list[str]:
    notes, (source, target) = [], _clusters(samples)
    if source is not None and target is not None and (shared := np.isin(source, target).sum()):
        notes.append(
            f"{shared:,} cluster labels are in both samples, and each is taken as one shared "
            "cluster. If the samples were numbered separately, give them different labels."
        )
    if samples.given_strata is not None and (lonely := samples.strata.lonely):
        notes.append(f"Strata with a single cluster or row ({lonely:,}) were merged with others.")
    skipped: dict[str, None] = {}
    for question in questions:
        own = True if samples.arms is None else samples.arms.codes == question.arm
        if question.outcome is not None and (count := np.sum(own & ~question.outcome.answered)):
            named = samples.outcomes.several and question.subject
            arm = "" if samples.arms is None else f" in {samples.arms.names[question.arm or 0]}"
            skipped[(f"{count:,} for {named.label}" if named else f"{count:,}") + arm] = None
    if skipped:
        notes.append(
            f"Source rows that skipped the question, and are left out of it: {', '.join(skipped)}."
        )
    return notes
