"""A BERT relation extractor, from which the bundled extractor is distilled. Needs PyTorch, transformers and a GPU.

BERT is a directory with config.json, vocab.txt and the weights of google-bert/bert-base-chinese.

python -m tools.bert_teacher features BERT pretrain.txt features.npy
python -m tools.bert_teacher train BERT labelled.jsonl MODEL --schema all_50_schemas --validation validation.json
python -m tools.bert_teacher label MODEL corpus.txt corpus.labels news.txt news.jsonl

`label` takes pairs of input and output. An input is a .txt file or JSON lines. A .jsonl output has the format of
`kg2019 predict`, without types. Any other output has compact labels by line index, for tools.make_distillation_set.
"""

import argparse
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import torch

from tools.line_files import read_json_lines, read_lines, read_texts, write_json_lines
from tools.teacher.features import write_features
from tools.teacher.labelling import label_texts, report_scores
from tools.teacher.network import Teacher, load_bert, select_device
from tools.teacher.targets import CONVENTIONS, encode_lines_in_parallel
from tools.teacher.tokenization import TokenizedTexts, Vocabulary
from tools.teacher.training import TrainingSettings, train_teacher


def run_features(arguments: argparse.Namespace) -> None:
    bert, lines = load_bert(arguments.bert).to(select_device()), list(read_lines(arguments.texts))
    write_features(bert, Vocabulary(arguments.bert), lines, arguments.output, arguments.layer, arguments.dimensions)
    logging.info(f"wrote the features of {len(lines)} lines to {arguments.output}")


def run_train(arguments: argparse.Namespace) -> None:
    settings = TrainingSettings(**{field.name: getattr(arguments, field.name) for field in fields(TrainingSettings)})
    predicates = sorted({line["predicate"] for line in read_json_lines(arguments.schema)})
    validation_rows = list(read_json_lines(arguments.validation))
    texts, targets = encode_lines_in_parallel(list(read_lines(arguments.rows)), predicates)
    device, vocabulary = select_device(), Vocabulary(arguments.bert)
    torch.manual_seed(settings.seed)
    teacher = Teacher(load_bert(arguments.bert), predicates).to(device)
    logging.info(f"training on {len(texts)} rows on {device}")
    train_teacher(teacher, TokenizedTexts(texts, vocabulary, device), targets, settings)
    teacher.save(arguments.model, arguments.bert)
    report_scores(teacher, vocabulary, device, validation_rows)


def run_label(arguments: argparse.Namespace) -> None:
    if len(arguments.paths) % 2:
        raise SystemExit(f"Expected pairs of input and output, but got {len(arguments.paths)} paths.")
    device, vocabulary = select_device(), Vocabulary(arguments.model)
    teacher = Teacher.load(arguments.model, device)
    writes = []
    with ThreadPoolExecutor() as executor:  # Compression overlaps the next file's labelling.
        for input_path, output_path in zip(arguments.paths[::2], arguments.paths[1::2], strict=True):
            texts = list(read_texts(input_path))
            labels = label_texts(teacher, TokenizedTexts(texts, vocabulary, device), arguments.convention)
            if output_path.suffix == ".jsonl":
                write_json_lines(output_path, labels.iterate_rows(texts))
            else:
                writes.append(executor.submit(labels.write, output_path))
            logging.info(f"{input_path}: {len(labels.triples)} mention pairs in {len(texts)} rows")
    for write in writes:
        write.result()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    features = commands.add_parser("features", help="write the pretrained model's reduced hidden states")
    features.set_defaults(run=run_features)
    for name in "bert", "texts", "output":
        features.add_argument(name, type=Path)
    features.add_argument("--layer", type=int, default=9)
    features.add_argument("--dimensions", type=int, default=256)

    train = commands.add_parser("train", help="fine-tune, and print F1 on the validation rows")
    train.set_defaults(run=run_train)
    for name in "bert", "rows", "model":
        train.add_argument(name, type=Path)
    train.add_argument("--schema", type=Path, required=True)
    train.add_argument("--validation", type=Path, required=True)
    train.add_argument("--seconds", type=float, default=200, help="time budget, which the learning rate follows")
    train.add_argument("--steps", type=int, help="step budget, instead of --seconds")
    train.add_argument("--batch-tokens", type=int, default=10_240)
    train.add_argument("--learning-rate", type=float, default=1e-4)
    train.add_argument("--head-learning-rate", type=float, default=5e-4)
    train.add_argument("--seed", type=int, default=0)

    label = commands.add_parser("label", help="write every triple that scores at least 0.05")
    label.set_defaults(run=run_label)
    label.add_argument("model", type=Path)
    label.add_argument("paths", type=Path, nargs="+", metavar="INPUT OUTPUT")
    label.add_argument("--convention", choices=CONVENTIONS, default="revised")
    return parser


def main(argv: list[str] | None = None) -> None:
    logging.basicConfig(level="INFO", format="%(asctime)s %(message)s", datefmt="%X")
    arguments = make_parser().parse_args(argv)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
