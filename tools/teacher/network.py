"""BERT with a span-pair head: it scores every span, keeps the best, and classifies each pair for all predicates."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertConfig, BertModel

from tools.teacher.targets import CANDIDATE_COUNT, CONVENTIONS, MAX_SPAN_LENGTH

BFLOAT16_DEVICE_TYPES = {"cuda"}  # Many CPUs only emulate it.
_POINTER_SIZE, _SPAN_SIZE, _PAIR_SIZE, _BILINEAR_SIZE = 64, 384, 256, 32
_GAP_BOUNDARIES = 0, 1, 2, 3, 4, 5, 7, 9, 13, 19, 27, 39, 63, 99
_PAIR_FEATURE_COUNT = 32  # a gap bucket in either direction, the same span, and one unused for alignment
_MASKED_LOGIT = -1e4


def select_device() -> torch.device:
    # cuDNN's attention compiles a plan for each new input shape, and length-bucketed batches have many.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.mha.set_fastpath_enabled(False)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def select_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type in BFLOAT16_DEVICE_TYPES else torch.float32


def enable_autocast(device: torch.device, *, enabled: bool = True) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and select_dtype(device) == torch.bfloat16)


def load_bert(name: str) -> BertModel:
    return BertModel.from_pretrained(name, add_pooling_layer=False, dtype=torch.float32)


def run_bert(bert: BertModel, token_ids: Tensor, lengths: Tensor, first_token_bias: Tensor | None = None) -> Tensor:
    """Return the last layer's states. Weights in bfloat16 run without autocast, whose float32 layer norms are slow."""
    positions = torch.arange(token_ids.shape[1], device=token_ids.device)
    embeddings = bert.embeddings.word_embeddings(token_ids)
    if first_token_bias is not None:
        embeddings = embeddings + first_token_bias[:, None] * (positions == 0)[:, None]
    # transformers passes a 4-D mask through. It inspects a 2-D mask on the host, which stalls the GPU.
    mask = (positions < lengths[:, None] + 2)[:, None, None]
    with enable_autocast(token_ids.device, enabled=embeddings.dtype == torch.float32):
        return bert(inputs_embeds=embeddings, attention_mask=mask, use_cache=False).last_hidden_state


def apply_rotary_embedding(vectors: Tensor) -> Tensor:
    """Rotate `vectors` (batch, token, size) by position, so that their products depend on the distance."""
    half_size = vectors.shape[2] // 2
    frequencies = 10_000 ** -(torch.arange(half_size, device=vectors.device) / half_size)
    angles = torch.arange(vectors.shape[1], device=vectors.device)[:, None] * frequencies
    cosines, sines = angles.cos(), angles.sin()
    first, second = vectors.chunk(2, -1)
    return torch.cat([first * cosines - second * sines, first * sines + second * cosines], -1)


class Output(NamedTuple):
    """A span's index is first token * width + last token."""

    span_logits: Tensor  # (batch, width * width)
    span_mask: Tensor  # (batch, width * width)
    candidates: Tensor  # (batch, candidate): span indices
    pair_logits: Tensor  # (batch, subject candidate, object candidate, predicate)
    pair_mask: Tensor  # (batch, subject candidate, object candidate)


class Teacher(nn.Module):
    def __init__(self, bert: BertModel, predicates: list[str]) -> None:
        super().__init__()
        self.bert, self.predicates = bert, predicates
        hidden_size = bert.config.hidden_size
        self.convention_embedding = nn.Embedding(len(CONVENTIONS), hidden_size)
        self.dropout = nn.Dropout(0.1)
        self.pointer_projection = nn.Linear(hidden_size, 2 * _POINTER_SIZE)
        self.boundary_scorer = nn.Linear(hidden_size, 2)
        self.span_projection = nn.Linear(3 * hidden_size, _SPAN_SIZE)
        self.length_embedding = nn.Embedding(MAX_SPAN_LENGTH, _SPAN_SIZE)
        self.span_attention = nn.TransformerEncoderLayer(
            _SPAN_SIZE, 6, 2 * _SPAN_SIZE, activation="gelu", batch_first=True, norm_first=True
        )
        self.span_norm = nn.LayerNorm(_SPAN_SIZE)
        self.pair_projection = nn.Linear(_SPAN_SIZE, 2 * _PAIR_SIZE)
        self.distance_projection = nn.Linear(_PAIR_FEATURE_COUNT, _PAIR_SIZE, bias=False)
        self.pair_classifier = nn.Linear(_PAIR_SIZE, len(predicates))
        self.bilinear_projection = nn.Linear(_SPAN_SIZE, 2 * len(predicates) * _BILINEAR_SIZE)
        self.register_buffer("gap_boundaries", torch.tensor(_GAP_BOUNDARIES), persistent=False)
        nn.init.zeros_(self.convention_embedding.weight)
        nn.init.normal_(self.length_embedding.weight, std=0.1)
        nn.init.constant_(self.boundary_scorer.bias, -3)
        nn.init.constant_(self.pair_classifier.bias, -2)

    def forward(
        self, token_ids: Tensor, lengths: Tensor, conventions: Tensor, gold_spans: Tensor | None = None
    ) -> Output:
        """`gold_spans` (batch, width * width) marks spans that become candidates whatever they score."""
        width = token_ids.shape[1]
        states = self.dropout(run_bert(self.bert, token_ids, lengths, self.convention_embedding(conventions)))
        span_logits, span_mask = self.score_spans(states, lengths)
        priorities = span_logits.detach() if gold_spans is None else span_logits.detach() + 1e3 * gold_spans
        candidates = priorities.topk(CANDIDATE_COUNT).indices
        is_valid = span_mask.gather(1, candidates)
        starts, ends = candidates // width, candidates % width
        pair_logits = self.classify_pairs(self.represent_spans(states, starts, ends, is_valid), starts, ends)
        # A pair inherits the log probabilities of its spans, so the classifier need not relearn their boundaries.
        priors = functional.logsigmoid(span_logits.gather(1, candidates))
        pair_logits = pair_logits + (priors[:, :, None] + priors[:, None])[..., None]
        return Output(span_logits, span_mask, candidates, pair_logits, is_valid[:, :, None] & is_valid[:, None])

    def score_spans(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        queries, keys = map(apply_rotary_embedding, self.pointer_projection(states).chunk(2, -1))
        start_logits, end_logits = self.boundary_scorer(states).float().unbind(-1)
        logits = (queries @ keys.mT).float() / _POINTER_SIZE**0.5 + start_logits[:, :, None] + end_logits[:, None]
        ends = torch.arange(states.shape[1], device=states.device)
        starts = ends[:, None]
        mask = (starts > 0) & (starts <= ends) & (ends - starts < MAX_SPAN_LENGTH) & (ends <= lengths[:, None, None])
        return logits.masked_fill(~mask, _MASKED_LOGIT).flatten(1), mask.flatten(1)

    def represent_spans(self, states: Tensor, starts: Tensor, ends: Tensor, is_valid: Tensor) -> Tensor:
        """Combine each span's first, last and mean state, then let the spans of a row attend to each other."""
        positions = torch.arange(states.shape[1], device=states.device)
        is_inside = (starts[..., None] <= positions) & (positions <= ends[..., None])
        mean_weights = is_inside / is_inside.sum(-1, keepdim=True).clamp(min=1)
        weights = torch.stack([positions == starts[..., None], positions == ends[..., None], mean_weights], 2)
        pooled = (weights.flatten(1, 2) @ states).view(len(states), CANDIDATE_COUNT, -1)
        spans = self.span_projection(pooled) + self.length_embedding((ends - starts).clamp(0, MAX_SPAN_LENGTH - 1))
        # An empty text has no valid span, and attention needs one key.
        is_padding = ~is_valid & is_valid.any(1, keepdim=True)
        return self.span_norm(self.span_attention(spans, src_key_padding_mask=is_padding))

    def classify_pairs(self, spans: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        gaps = torch.maximum(starts[:, None] - ends[:, :, None], starts[:, :, None] - ends[:, None])
        features = 2 * torch.bucketize(gaps, self.gap_boundaries) + (starts[:, :, None] < starts[:, None])
        is_same_span = torch.eye(CANDIDATE_COUNT, dtype=torch.bool, device=spans.device)
        features = features.masked_fill(is_same_span, _PAIR_FEATURE_COUNT - 1)
        one_hot = (features[..., None] == torch.arange(_PAIR_FEATURE_COUNT, device=spans.device)).to(spans.dtype)
        subjects, objects = self.pair_projection(spans).chunk(2, -1)
        hidden = functional.gelu(subjects[:, :, None] + objects[:, None] + self.distance_projection(one_hot))
        subjects, objects = self.bilinear_projection(spans).unflatten(-1, (2, -1, _BILINEAR_SIZE)).unbind(2)
        products = torch.einsum("bspd,bopd->bsop", subjects, objects)
        return self.pair_classifier(hidden).float() + products / _BILINEAR_SIZE**0.5

    def save(self, model_directory: Path, bert_directory: Path) -> None:
        model_directory.mkdir(parents=True, exist_ok=True)
        for name in "config.json", "vocab.txt":
            shutil.copyfile(bert_directory / name, model_directory / name)
        (model_directory / "predicates.json").write_text(json.dumps(self.predicates))
        torch.save(self.state_dict(), model_directory / "weights.pt")

    @classmethod
    def load(cls, model_directory: Path, device: torch.device) -> Self:
        with device:
            bert = BertModel(BertConfig.from_pretrained(model_directory), add_pooling_layer=False)
            teacher = cls(bert, json.loads((model_directory / "predicates.json").read_text()))
        teacher.load_state_dict(torch.load(model_directory / "weights.pt", map_location=device, weights_only=True))
        teacher.to(device)
        return teacher
