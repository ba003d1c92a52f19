"""Labels texts with a trained teacher."""

import logging

import numpy as np
import torch

from tools.line_files import Row
from tools.teacher.labels import COLUMN_COUNT, MIN_SCORE, SCORE_SCALE, Labels, compute_scores, make_offsets
from tools.teacher.network import Teacher, enable_autocast, select_dtype
from tools.teacher.targets import CONVENTIONS
from tools.teacher.tokenization import TokenizedTexts, Vocabulary

BATCH_TOKEN_COUNT, MAX_BATCH_ROW_COUNT = 65_536, 2_048
_THRESHOLDS = 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7


@torch.no_grad()
def label_texts(teacher: Teacher, texts: TokenizedTexts, convention: str) -> Labels:
    """Return every mention pair that scores at least MIN_SCORE. On a GPU, `teacher` is converted to bfloat16."""
    teacher.eval()
    teacher.bert.to(select_dtype(texts.device))
    teacher.convention_embedding.to(select_dtype(texts.device))
    tables = [torch.zeros(0, 1 + COLUMN_COUNT, dtype=torch.long, device=texts.device)]
    for row_indices, width in texts.make_batches(BATCH_TOKEN_COUNT, MAX_BATCH_ROW_COUNT):
        token_ids, lengths = texts.gather_batch(row_indices, width)
        with enable_autocast(texts.device):
            output = teacher(token_ids, lengths, torch.full_like(lengths, CONVENTIONS.index(convention)))
        scores = output.pair_logits.sigmoid()
        indices = ((scores >= MIN_SCORE) & output.pair_mask[..., None]).nonzero(as_tuple=True)
        rows, subjects, objects, predicates = indices
        subject_spans, object_spans = output.candidates[rows, subjects], output.candidates[rows, objects]
        # Token i is character i - 1, so a last token's index is also the exclusive end in characters.
        spans = subject_spans // width - 1, subject_spans % width, object_spans // width - 1, object_spans % width
        scaled_scores = (scores[indices] * SCORE_SCALE).round().long()
        tables.append(torch.stack([row_indices[rows], *spans, predicates, scaled_scores], 1))
    table = torch.cat(tables)
    table = table[(table[:, 0] * (SCORE_SCALE + 1) - table[:, -1]).argsort(stable=True)]
    counts = np.bincount(table[:, 0].cpu().numpy(), minlength=len(texts.host_lengths))
    return Labels(teacher.predicates, make_offsets(counts), table[:, 1:].short().cpu().numpy())


def report_scores(teacher: Teacher, vocabulary: Vocabulary, device: torch.device, rows: list[Row]) -> None:
    """Log F1, precision and recall on `rows` for each label convention and several thresholds."""
    texts = [row["text"] for row in rows]
    tokenized_texts = TokenizedTexts(texts, vocabulary, device)
    for convention in CONVENTIONS[:3]:
        predicted_rows = list(label_texts(teacher, tokenized_texts, convention).iterate_rows(texts))
        for threshold in _THRESHOLDS:
            f1, precision, recall = compute_scores(rows, predicted_rows, threshold)
            logging.info(f"{convention} at {threshold:.2f}: F1 {f1:.4f}, P {precision:.4f}, R {recall:.4f}")
