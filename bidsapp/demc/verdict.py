"""From the trials to a verdict, and to the tables that show why."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bidsapp.demc.evidence import N_FOLDS, Trial, crossings_of, jaccard
from bidsapp.demc.gaps import Crossing
from bidsapp.demc.mixture import one_hot
from bidsapp.demc.search import too_small

ALPHA = 0.05
MIN_STABILITY = 0.75
MAX_GAP_RATIO = 0.75
CONFOUNDED, NOTEWORTHY = 0.8, 0.3
"""Strengths of a confound, as a correlation or Cramér's V."""

_FEW_PEOPLE = 200
_CONSENSUS_BINS = 120
_COUNTS = ["n_first", "n_between", "n_second"]
_PAIR = ["cluster", "cluster_2"]
_CROSSING = [*_PAIR, "boundary", *_COUNTS, "bent"]


class Evidence(NamedTuple):
    """In the tables, clusters are numbered from 1."""

    supported: bool
    verdict: str
    p_value: float
    stability: float
    """Of the least stable cluster."""
    recurrence: np.ndarray
    """For each person, the share of resamples that gave them the same cluster."""
    tables: dict[str, pd.DataFrame]

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("supported", "verdict", "p_value", "stability")}


def gap_test(halves: list[Trial]) -> tuple[float, pd.DataFrame]:
    """The p-value of there being no gap anywhere, and a row for each pair of clusters in each half.

    A half's pairs are corrected by Bonferroni. Euler's number times the geometric mean of the halves is
    a p-value however they depend on each other (Vovk and Wang 2020).
    """
    rows, logs = [], []
    for number, trial in enumerate(halves, 1):
        crossed = crossings_of(trial)
        logs.append(np.log(min([1, *(len(crossed) * each.p_value for each in crossed)])))
        rows += [(number, trial["n_clusters"], *_row(each), each.p_value) for each in crossed]
    table = pd.DataFrame(rows, columns=["half", "n_clusters", *_CROSSING, "p_value"])
    return float(min(1, np.exp(1 + np.mean(logs)))), table


def judge(
    halves: list[Trial],
    resamples: list[Trial],
    probabilities: np.ndarray,
    fitted: np.ndarray,
    confounds: pd.DataFrame,
    min_share: float,
) -> Evidence:
    """`probabilities` (people, clusters) are the model's, and `confounds` is from `confound_table`.

    Stability is that of the people who were `fitted`: without a modality, one's cluster may be a toss-up.
    """
    labels, k = probabilities.argmax(axis=1), probabilities.shape[1]
    p_value, tested = gap_test(halves)
    found = np.array([trial["labels"] or [-1] * len(labels) for trial in resamples])
    overlaps = np.array([jaccard(labels[fitted], others[fitted], k).diagonal() for others in found], float)
    clusters = pd.DataFrame(
        {
            "cluster": np.arange(1, k + 1),
            "n": np.bincount(labels, minlength=k),
            "stability": overlaps.mean(axis=0),
            "stability_sd": overlaps.std(axis=0),
            "stable": overlaps.mean(axis=0) >= MIN_STABILITY,
        }
    )
    pairs = _pairs(resamples)
    faults = [trial["fault"] for trial in halves + resamples if trial["fault"]]
    supported, verdict = _conclude(p_value, clusters, pairs, confounds, min_share)
    if p_value > ALPHA and fitted.sum() < _FEW_PEOPLE:
        verdict += f" With only {fitted.sum()} people, the test misses all but the most distinct subtypes."
    if faults:
        verdict += f" {len(faults)} of {len(halves + resamples)} refits were not possible: {faults[0]}"
    tables = {
        "gap_test": tested,
        "gap_projections": _projections(halves, "half"),
        "pairs": pairs,
        "pair_projections": _projections(resamples[:N_FOLDS], "fold"),
        "stability": clusters,
        "consensus": _consensus(found, probabilities),
        "confounds": confounds,
    }
    stability = float(clusters["stability"].min())
    return Evidence(supported, verdict, p_value, stability, (found == labels).mean(axis=0), tables)


def _row(crossing: Crossing) -> tuple[Any, ...]:
    return (*np.add(crossing.pair, 1), crossing.boundary, *crossing.counts(), crossing.bent)


def _pairs(resamples: list[Trial]) -> pd.DataFrame:
    """The counts of a round, in which everyone is held out once, averaged over the rounds."""
    rows = [_row(each) for trial in resamples for each in crossings_of(trial)]
    pairs = pd.DataFrame(rows, columns=_CROSSING).groupby(_PAIR, as_index=False).mean()
    pairs[_COUNTS] = pairs[_COUNTS].astype(float) * N_FOLDS
    ratio, bent = (
        (pairs["n_between"] + 0.5) / (pairs[["n_first", "n_second"]].min(axis=1) + 0.5),
        pairs["bent"] > 0.5,
    )
    return pairs.assign(bent=bent, gap_ratio=ratio, separated=(ratio <= MAX_GAP_RATIO) & ~bent)


def _projections(trials: list[Trial], name: str) -> pd.DataFrame:
    rows = [
        (number, each.pair[0] + 1, each.pair[1] + 1, position)
        for number, trial in enumerate(trials, 1)
        for each in crossings_of(trial)
        for position in np.sort(each.positions)
    ]
    return pd.DataFrame(rows, columns=[name, *_PAIR, "position"])


def _consensus(found: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """How often two people shared a cluster, averaged in bins of people from the surest to the least sure."""
    labels, (n_people, k) = probabilities.argmax(axis=1), probabilities.shape
    order = np.lexsort([-probabilities.max(axis=1), -(found == labels).mean(axis=0), labels])
    bins = [
        people
        for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        for people in np.array_split(members, -(-len(members) * min(_CONSENSUS_BINS, n_people) // n_people))
    ]
    shares = np.array([one_hot(found[:, people], k).mean(axis=2).ravel() for people in bins], float)
    matrix = pd.DataFrame(shares @ shares.T / len(found), columns=range(1, len(bins) + 1)).add_prefix("bin_")
    sizes = pd.DataFrame({"cluster": [labels[people[0]] + 1 for people in bins], "n": list(map(len, bins))})
    return sizes.join(matrix.round(4))


def _conclude(
    p_value: float, clusters: pd.DataFrame, pairs: pd.DataFrame, confounds: pd.DataFrame, min_share: float
) -> tuple[bool, str]:
    k, weakest = len(clusters), clusters.loc[clusters["stability"].idxmin()]
    shown_p = f"p = {p_value:.2g}" if p_value >= 0.001 else "p < 0.001"
    stability = f"stability {weakest['stability']:.2f}"
    followed = confounds[confounds["strength"] >= NOTEWORTHY].sort_values("strength", ascending=False)
    listed = ", ".join(
        f"{row.confound.replace('_', ' ')} ({row.strength:.2f})" for row in followed.itertuples()
    )
    reason = f"held-out people show a gap ({shown_p}), but "
    if p_value > ALPHA:
        reason = f"held-out people show no gap between clusters ({shown_p})"
    elif too_small(clusters["n"].to_numpy(), min_share).any():
        reason += f"one cluster has only {clusters['n'].min()} people"
    elif not weakest["stable"]:
        reason += f"cluster {weakest['cluster']} does not come back in resamples ({stability})"
    elif not pairs["separated"].all():
        first, second = pairs.loc[pairs["separated"].idxmin(), _PAIR]
        reason += f"none between clusters {first} and {second}"
    elif (followed["strength"] >= CONFOUNDED).any():
        reason += f"the clusters only repeat {listed}; adjust for that, or analyse one group at a time"
    else:
        return True, (
            f"{k} clusters are supported: held-out people show gaps between them ({shown_p}), and each comes "
            f"back in resamples ({stability} or more)." + (f" They also follow {listed}." if listed else "")
        )
    return False, f"Subtypes are not supported: {reason}. The {k} clusters written are not a finding."
