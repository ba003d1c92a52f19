"""The entry point of extractor training: from labelled files to a model directory."""

from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

from kg2019.errors import UserError
from kg2019.io.files import to_path_list
from kg2019.io.serialization import encode_utf8
from kg2019.io.sources import Source, is_empty_source
from kg2019.parallel.dask_cluster import connect_cluster
from kg2019.storage.run_directory import open_run_directory
from kg2019.training.distillation import train_student
from kg2019.training.fine_tuning import PretrainedCheckpoint, load_settings
from kg2019.training.jobs import train_final_model
from kg2019.training.preparation import build_vocabulary, compute_run_fingerprints, log_word_coverage, schedule_task
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.inference.extractor import Extractor
from kg2019.triples.inference.union import build_union_files
from kg2019.triples.knowledge_base import KnowledgeBase, Priors
from kg2019.triples.settings import PRESETS
from kg2019.triples.training.ensemble import Recipe, Supervision, train_ensemble
from kg2019.triples.training.pseudo_labels import add_pseudo_labels, check_teachers, read_unlabelled_examples
from kg2019.triples.training.task import TripleTask
from kg2019.types import PathLike, Paths
from kg2019.utils.dependencies import require_module
from kg2019.utils.logging import log_to_stderr
from kg2019.utils.resources import limit_core_count


def train(
    data: Source | None,
    out: PathLike,
    *,
    dev: Source | None = None,
    schema: PathLike | None = None,
    vectors: PathLike | None = None,
    init: PathLike | None = None,
    keep_predicates: bool = False,
    negatives: Source | None = None,
    unlabelled: Source | None = None,
    teacher: Paths | None = None,
    pseudo_labels: Source | None = None,
    folds: int = 1,
    distant_supervision: Supervision = "off",
    vote: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    export_best: PathLike | None = None,
    preset: str | None = None,
    **settings: Any,
) -> Extractor:
    """Train an extractor. Repeating the call resumes an interrupted run.

    Args:
        data: Labelled rows: a file or directory, several of them, or a list of rows. Optional with `pseudo_labels`.
        out: The model directory to create.
        dev: Validation rows. Defaults to rows held out from `data`.
        schema: A schema file. Defaults to the predicates of `data` and `pseudo_labels`.
        vectors: A word2vec file. Defaults to the vectors of `init`, or else the bundled vectors.
        init: A model directory to fine-tune, "bundled" or "tiny".
        keep_predicates: Whether the result also holds `init`, and predicts its triples too.
        negatives: Texts that hold no triple.
        unlabelled: Texts for teachers to pseudo-label.
        teacher: Trained models that label `unlabelled`. By default, teachers are trained on `data`.
        pseudo_labels: Any teacher's predictions, in the format of `predict`. Each `score` is a soft label.
        folds: The number of cross-validation folds. Each trains one ensemble member.
        distant_supervision: Whether models get knowledge-base priors. "both" trains a group with and one without.
        vote: Whether one model per fold first votes on the labels.
        scheduler: The address of a Dask scheduler to train on.
        threads: The maximum number of CPU cores to use. Defaults to all.
        export_best: A directory to create from the best epoch so far of the unfinished `out`, without training.
        preset: The name of the settings to start from. By default, the architecture is that of `init`.
        **settings: Overrides of individual settings.

    Returns:
        The trained model, loaded from `out` or `export_best`.
    """
    require_module("keras", "Training")
    recipe = Recipe(folds, distant_supervision, vote)
    if is_empty_source(data) and pseudo_labels is None:
        raise UserError("There is nothing to train on. Give labelled rows as TRAIN, or --pseudo-labels FILE.")
    if (unlabelled is not None or pseudo_labels is not None) and recipe != Recipe():
        option = "--pseudo-labels" if unlabelled is None else "--unlabelled"
        raise UserError(f"{option} trains one plain student. Omit --folds, --vote and --distant-supervision.")
    teachers = [] if teacher is None else list(map(Extractor.open_directory, to_path_list(teacher)))
    if teachers and unlabelled is None:
        raise UserError("--teacher needs text to label. Give --unlabelled FILE too.")
    pretrained = None if init is None else PretrainedCheckpoint.load(init, Extractor.kind)
    if keep_predicates and not (pretrained and pretrained.predicates):
        raise UserError("--keep-predicates needs an extractor whose predicates to keep. Give one as --init.")
    if keep_predicates and (vectors or recipe != Recipe()):
        raise UserError("--keep-predicates cannot be combined with --vectors, --folds or --distant-supervision.")

    with (
        log_to_stderr(),
        limit_core_count(threads),
        open_run_directory(out, export_best) as run,
        connect_cluster(scheduler) as cluster,
    ):
        requested = load_settings(PRESETS, preset, settings, pretrained)
        dataset = prepare_dataset(() if data is None else data, dev, schema, requested, negatives, folds, pseudo_labels)
        examples = dataset.examples + dataset.soft_examples
        if teacher_paths := [directory.path for directory in teachers]:
            check_teachers(teacher_paths, dataset.schema)
        unlabelled_examples = [] if unlabelled is None else read_unlabelled_examples(unlabelled, dataset)
        if unlabelled is not None and not unlabelled_examples:
            raise UserError("--unlabelled holds no text that is new. Give other text, or omit it.")
        vocabulary = build_vocabulary(
            (x.text for x in chain(examples, unlabelled_examples)), requested, vectors, pretrained
        )
        log_word_coverage(vocabulary, examples)
        options = asdict(requested), asdict(recipe), [directory.config for directory in teachers]
        run.verify_fingerprints(
            compute_run_fingerprints(options, [dataset.fingerprint, unlabelled_examples], vocabulary, pretrained)
        )

        training_metadata = {
            "data_sha256": dataset.fingerprint,
            "unlabelled_examples": len(unlabelled_examples),
            "fine_tuned": bool(pretrained),
            "pseudo_labelled_examples": len(dataset.soft_examples),
        }
        task = TripleTask(
            *(dataset.settings, vocabulary, examples, dataset.schema, dataset.validation, dataset.is_held_out),
            training_metadata,
            pretrained=pretrained and pretrained.with_vectors(vocabulary.vectors),
        )
        diagnostics = dataset.diagnostics
        report_files = {"label-problems.txt": encode_utf8(diagnostics.summary() + "\n")} if diagnostics.problems else {}
        if keep_predicates:
            run = replace(run, convert_files=partial(build_union_files, Extractor.open_directory(init)))
        if unlabelled_examples:
            predict_labels = partial(add_pseudo_labels, examples=unlabelled_examples)
            train_student(run, task, unlabelled_examples, predict_labels, report_files, cluster, teacher_paths)
        elif folds > 1 or distant_supervision == "both":
            train_ensemble(run, recipe, task, dataset, report_files, cluster)
        else:
            if distant_supervision == "on":
                base = KnowledgeBase.from_examples(task.examples, task.schema, folds=1)
                task = replace(task, priors=Priors(base, len(task.schema), fold=0, folds=1))
            train_final_model(run, schedule_task(task), report_files, cluster)
    return Extractor.load(run.output_directory)
