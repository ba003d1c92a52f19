"""Generated training rows for the SKE schema: hard negatives, and plain facts in everyday wording."""

from tools.contrastive.edits import load_cues
from tools.contrastive.generation import generate_rows

__all__ = ["generate_rows", "load_cues"]
