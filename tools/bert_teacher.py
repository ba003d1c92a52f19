"""A BERT relation extractor, from which the bundled models are distilled. Needs PyTorch, transformers and a GPU.

python -m tools.bert_teacher train SETS MODEL --schema all_50_schemas [--bert google-bert/bert-base-chinese]
python -m tools.bert_teacher label MODEL FILE.jsonl...

SETS is the output directory of tools.make_training_sets. `label` writes FILE.labels, for tools.make_distillation_set.
"""

import argparse
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from transformers.utils import cached_file

from kg2019.text.topic_marks import TOPIC_PREDICATES
from tools.line_files import read_json_lines, read_lines, read_texts
from tools.teacher.labelling import label_texts, report_scores
from tools.teacher.network import Teacher, load_bert, select_device
from tools.teacher.targets import encode_lines_in_parallel
from tools.teacher.tokenization import TokenizedTexts, Vocabulary
from tools.teacher.training import train_teacher


def run_train(arguments: argparse.Namespace) -> None:
    predicates = [*sorted({line["predicate"] for line in read_json_lines(arguments.schema)}), *TOPIC_PREDICATES]
    texts, targets = encode_lines_in_parallel(list(read_lines(arguments.sets / "labelled.jsonl")), predicates)
    bert_directory = Path(cached_file(arguments.bert, "vocab.txt")).parent
    device, vocabulary = select_device(), Vocabulary(bert_directory)
    torch.manual_seed(0)
    teacher = Teacher(load_bert(arguments.bert), predicates).to(device)
    logging.info(f"training on {len(texts)} rows on {device}")
    train_teacher(teacher, TokenizedTexts(texts, vocabulary, device), targets, arguments.seconds)
    teacher.save(arguments.model, bert_directory)
    report_scores(teacher, vocabulary, device, list(read_json_lines(arguments.sets / "validation.jsonl")))


def run_label(arguments: argparse.Namespace) -> None:
    device, vocabulary = select_device(), Vocabulary(arguments.model)
    teacher = Teacher.load(arguments.model, device)
    writes = []
    with ThreadPoolExecutor() as executor:  # Compression overlaps the next file's labelling.
        for path in arguments.paths:
            texts = TokenizedTexts(list(read_texts(path)), vocabulary, device)
            labels = label_texts(teacher, texts, "core" if path.name.startswith("core") else "revised")
            writes.append(executor.submit(labels.write, path.with_suffix(".labels")))
            logging.info(f"{path}: {len(labels.triples)} mention pairs in {len(labels)} rows")
    for write in writes:
        write.result()


def main(argv: list[str] | None = None) -> None:
    logging.basicConfig(level="INFO", format="%(asctime)s %(message)s", datefmt="%X")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    train = commands.add_parser("train", help="fine-tune, and print F1 on the validation rows")
    train.set_defaults(run=run_train)
    train.add_argument("sets", type=Path)
    train.add_argument("model", type=Path)
    train.add_argument("--schema", type=Path, required=True)
    train.add_argument("--bert", default="google-bert/bert-base-chinese", help="a name on Hugging Face, or a directory")
    train.add_argument("--seconds", type=float, default=220, help="time budget, which the learning rate follows")
    label = commands.add_parser("label", help="write every likely triple of each row")
    label.set_defaults(run=run_label)
    label.add_argument("model", type=Path)
    label.add_argument("paths", type=Path, nargs="+", metavar="FILE")
    arguments = parser.parse_args(argv)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
