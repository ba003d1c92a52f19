"""The competition recipe: folds, the label vote, and groups of models with and without distant supervision."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from kg2019.errors import UserError
from kg2019.parallel.dask_cluster import Cluster
from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.storage.model_directory import add_config, read_directory_files
from kg2019.storage.run_directory import RunDirectory
from kg2019.training.jobs import Tasks, get_shared_files, log_training_plan, save_member, train_members
from kg2019.training.preparation import schedule_task
from kg2019.training.task import Scores
from kg2019.triples.data.dataset import Dataset
from kg2019.triples.evaluation.metrics import pool_scores, score_records
from kg2019.triples.inference.extractor import Extractor
from kg2019.triples.knowledge_base import KnowledgeBase, Priors, get_fold
from kg2019.triples.training import label_vote
from kg2019.triples.training.task import TripleTask

log = logging.getLogger(__name__)
MAX_FOLDS = 64
_MAX_FOLD_VALIDATION_ROWS = 2000  # scored after every epoch; the config's training.validation_rows has the count
type Supervision = Literal["off", "on", "both"]
_GROUPS = {"off": ["plain"], "on": ["distant"], "both": ["plain", "distant"]}


@dataclass(frozen=True)
class Recipe:
    folds: int = 1
    distant_supervision: Supervision = "off"
    vote: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.folds, int) or not 1 <= self.folds <= MAX_FOLDS:
            raise UserError(f"folds (--folds) must be an integer in [1, {MAX_FOLDS}]; got {self.folds!r}.")
        if self.distant_supervision not in _GROUPS:
            raise UserError(f"distant_supervision must be off, on or both; got {self.distant_supervision!r}.")
        if self.vote and self.folds == 1:
            raise UserError("--vote needs several models. Give --folds 2 or more, or omit --vote.")

    @property
    def groups(self) -> list[str]:
        return _GROUPS[self.distant_supervision]


def train_ensemble(
    run: RunDirectory,
    recipe: Recipe,
    base_task: TripleTask,
    dataset: Dataset,
    report_files: dict[str, bytes],
    cluster: Cluster | None,
) -> None:
    """Train and publish the members of `recipe`, each derived from the unscheduled `base_task`."""
    members = build_member_tasks(base_task, dataset, recipe.groups, recipe.folds)
    voters = build_member_tasks(base_task, dataset, ["voter"], recipe.folds) if recipe.vote else {}
    plan = f"{recipe.folds} folds{', the label vote' * recipe.vote}, distant supervision {recipe.distant_supervision}"
    log_training_plan(run, plan, [*voters.values(), *members.values()])

    scores: dict[str, Scores] = {}
    vote_summary = None
    if voters:
        voter_paths = train_members(run, voters, cluster)
        scores |= _collect_scores(run, ["voter"], recipe.folds)
        votes = run.load_or_compute("votes", lambda: _count_votes(dataset, voter_paths))
        changes = [label_vote.Change(*change) for change in votes]
        vote_summary = summarize_vote(dataset, changes)
        report_files = report_files | {"vote.jsonl": label_vote.serialize_changes(dataset.records, changes)}
        if vote_summary["applied"]:
            rows = label_vote.apply_changes(dataset.records, changes).items()
            examples = [x for index, row in rows for x in dataset.build_examples(row, dataset.group_indices[index])]
            members = build_member_tasks(replace(base_task, examples=examples), dataset, recipe.groups, recipe.folds)
        elif "plain" in recipe.groups:  # with unchanged labels, the plain members equal the voters
            for number, path in enumerate(voter_paths, 1):
                save_member(run, f"plain-{number}", read_directory_files(path))
    member_paths = train_members(run, members, cluster)
    scores |= _collect_scores(run, recipe.groups, recipe.folds)

    shared_files = {name: content for task in members.values() for name, content in get_shared_files(task).items()}
    config: dict[str, Any] = {
        "members": list(members),
        "member_sha256": [compute_fingerprint(Extractor.open_directory(path).config) for path in member_paths],
        "scores": scores,
        "training": vars(recipe) | {"vote": vote_summary} | base_task.training_metadata,
    }
    run.publish(add_config(Extractor.kind, config, shared_files) | report_files, members)
    if dataset.is_held_out:
        predictions = Extractor.load(run.output_directory).extract_many([row.text for row in dataset.validation])
        log.info("The ensemble's validation F1 is %.4f.", score_records(dataset.validation, predictions)["f1"])
    log.info("Saved %s, an ensemble of %d.", run.output_directory.name, len(members))


def build_member_tasks(base_task: TripleTask, dataset: Dataset, groups: Sequence[str], folds: int) -> Tasks:
    """Return one scheduled task for each group and fold, by member name."""
    base = KnowledgeBase.from_examples(base_task.examples, dataset.schema, folds) if "distant" in groups else None
    fold_tasks = [_select_fold(base_task, dataset, fold, folds) for fold in range(folds)]
    return {
        f"{group}-{fold + 1}": replace(
            task, priors=Priors(base, len(dataset.schema), fold, folds) if base and group == "distant" else None
        )
        for group in groups
        for fold, task in enumerate(fold_tasks)
    }


def _select_fold(task: TripleTask, dataset: Dataset, fold: int, folds: int) -> TripleTask:
    """Return the task that validates on `fold`, and trains on the other folds."""
    if folds > 1:
        # An example's first source is the group index of its own row.
        examples = [example for example in task.examples if get_fold(example.sources[0], folds) != fold]
        indices = sorted(dataset.records, key=dataset.group_indices.__getitem__)  # any prefix is a random sample
        validation = [dataset.records[x] for x in indices if get_fold(dataset.group_indices[x], folds) == fold]
        del validation[_MAX_FOLD_VALIDATION_ROWS:]
        if not (any(record.labels for record in validation) and any(example.triples for example in examples)):
            raise UserError(f"There are too few labelled rows for {folds} folds. Reduce --folds.")
        task = replace(task, examples=examples, validation=validation, is_held_out=True)
    return schedule_task(replace(task, settings=task.settings.derive_member(fold)))


def _count_votes(dataset: Dataset, voter_paths: list[Path]) -> list[label_vote.Change]:
    log.info("Predicting the training rows with each of the %d voters.", len(voter_paths))
    texts = [record.text for record in dataset.records.values()]
    return label_vote.count_votes(dataset.records, (Extractor.load(path).extract_many(texts) for path in voter_paths))


def summarize_vote(dataset: Dataset, changes: list[label_vote.Change]) -> dict[str, Any]:
    """Count and log the vote's changes, and decide whether to apply them."""
    added, removed = sum(len(change.added) for change in changes), sum(len(change.removed) for change in changes)
    fraction = removed / dataset.diagnostics.triples
    if is_applied := fraction <= label_vote.MAX_REMOVED_FRACTION:
        log.info("The vote adds %d triples and removes %d (%.1f%%). See vote.jsonl.", added, removed, 100 * fraction)
    else:
        log.warning(
            "The vote is skipped: it would remove %.0f%% of the labels, over the limit of %.0f%%. "
            "The voters' recall is too low; train with more data or epochs.",
            *(100 * fraction, 100 * label_vote.MAX_REMOVED_FRACTION),
        )
    return {"added": added, "removed": removed, "applied": is_applied}


def _collect_scores(run: RunDirectory, groups: Sequence[str], folds: int) -> dict[str, Scores]:
    """Return each member's out-of-fold scores against the original labels, and each group's pooled scores."""
    scores: dict[str, Scores] = {}
    for group in groups:
        paths = [run.members_directory / f"{group}-{fold + 1}" for fold in range(folds)]
        fold_scores = {path.name: Extractor.open_directory(path).config["scores"]["float32"] for path in paths}
        log.info("F1 of each %s fold: %s.", group, ", ".join(f"{score['f1']:.4f}" for score in fold_scores.values()))
        scores |= fold_scores
        if folds > 1:
            scores[group] = pool_scores(fold_scores.values())
            log.info("Out-of-fold F1 of the %s models: %.4f.", group, scores[group]["f1"])
    return scores
