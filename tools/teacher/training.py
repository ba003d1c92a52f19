"""Fine-tunes the teacher. All data stays on the device, and a step never waits for it."""

import itertools
import logging
import time

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from tools.teacher.network import Teacher, enable_autocast
from tools.teacher.targets import CANDIDATE_COUNT, Targets
from tools.teacher.tokenization import TokenizedTexts

_WARMUP_FRACTION = 0.06
_LAYER_DECAY = 0.95
_REPORT_COUNT = 10
_BATCH_TOKEN_COUNT = 12_288
_LEARNING_RATE, _HEAD_LEARNING_RATE = 1.5e-4, 5e-4


def compute_losses(teacher: Teacher, token_ids: Tensor, lengths: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Return the summed span loss and pair loss. Every mention pair of a gold triple is a positive."""
    row_count, width = token_ids.shape
    starts, ends, numbers = targets["mentions"].long().unbind(-1)
    entity_numbers = token_ids.new_zeros(row_count, width * width).scatter_(1, starts * width + ends, numbers)
    gold_spans = entity_numbers > 0
    with enable_autocast(token_ids.device):
        output = teacher(token_ids, lengths, targets["convention"], gold_spans)
    span_weights = output.span_mask & (gold_spans | targets["has_span_negatives"][:, None])

    number_count, predicate_count = CANDIDATE_COUNT + 1, len(teacher.predicates)
    subjects, objects, predicates = targets["triples"].long().unbind(-1)
    relations = gold_spans.new_zeros(row_count, number_count * number_count * predicate_count)
    relations.scatter_(1, (subjects * number_count + objects) * predicate_count + predicates, subjects > 0)
    relations = relations.view(row_count, number_count, number_count, predicate_count)
    candidate_numbers = entity_numbers.gather(1, output.candidates)
    row_indices = torch.arange(row_count, device=token_ids.device)[:, None, None]
    gold_pairs = relations[row_indices, candidate_numbers[:, :, None], candidate_numbers[:, None]]
    pair_weights = output.pair_mask[..., None] & (gold_pairs | targets["predicate_mask"][:, None, None])
    return torch.stack(
        [
            binary_cross_entropy_with_logits(logits, gold.float(), weights.float(), reduction="sum")
            for logits, gold, weights in (
                (output.span_logits, gold_spans, span_weights),
                (output.pair_logits, gold_pairs, pair_weights),
            )
        ]
    )


def make_optimizer(teacher: Teacher) -> torch.optim.AdamW:
    """Lower layers get lower learning rates. Each group's "peak_lr" is its rate after the warm-up."""
    layers = [teacher.bert.embeddings, *teacher.bert.encoder.layer]
    groups = [
        {"params": list(layer.parameters()), "peak_lr": _LEARNING_RATE * _LAYER_DECAY**depth}
        for depth, layer in enumerate(reversed(layers))
    ]
    head_parameters = [value for name, value in teacher.named_parameters() if not name.startswith("bert.")]
    groups.append({"params": head_parameters, "peak_lr": _HEAD_LEARNING_RATE})
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)


def train_teacher(teacher: Teacher, texts: TokenizedTexts, host_targets: Targets, seconds: float) -> None:
    """Warm the learning rate up, then decay it linearly to zero at `seconds`."""
    targets = {name: torch.from_numpy(array).to(texts.device) for name, array in host_targets.items()}
    optimizer, parameters = make_optimizer(teacher), list(teacher.parameters())
    random = np.random.default_rng(0)
    batches = (
        batch
        for _ in itertools.count()
        for batch in texts.make_batches(_BATCH_TOKEN_COUNT, _BATCH_TOKEN_COUNT // 32, random)
    )
    loss_sums = torch.zeros(2, device=texts.device)
    row_count = reported_row_count = report_count = 0
    progress, start_time = 0.0, time.monotonic()
    teacher.train()
    for step, (row_indices, width) in enumerate(batches, 1):
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))
        batch_targets = {name: tensor[row_indices] for name, tensor in targets.items()}
        # SKE's rows lack a final period and real text has one, so it must predict nothing.
        appends_period = batch_targets["accepts_period"] & (torch.rand(len(row_indices), device=texts.device) < 0.5)
        losses = compute_losses(teacher, *texts.gather_batch(row_indices, width, appends_period), batch_targets)
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss_sums += losses.detach()
        row_count += len(row_indices)
        if step == 1:
            start_time = time.monotonic()  # The first step loads the kernels, and would consume the warm-up.
        progress = (time.monotonic() - start_time) / seconds
        if progress * _REPORT_COUNT >= report_count + 1 or progress >= 1:
            span_loss, pair_loss = (loss_sums / (row_count - reported_row_count)).tolist()
            epoch_count = row_count / len(texts.host_lengths)
            logging.info(f"step {step}, epoch {epoch_count:.2f}: span loss {span_loss:.3f}, pair loss {pair_loss:.3f}")
            if not np.isfinite(span_loss + pair_loss):
                raise SystemExit("The loss is not finite. Lower _LEARNING_RATE.")
            loss_sums.zero_()
            reported_row_count, report_count = row_count, int(progress * _REPORT_COUNT)
        if progress >= 1:
            return
