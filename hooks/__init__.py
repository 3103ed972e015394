"""The hook protocol, its triggers, and the hooks that every training run gets."""

from .checkpoint import CheckpointHook
from .history import History
from .logging_hook import LoggingHook
from .nan import NanHook
from .progress import ProgressHook
from .protocol import Hook, LoopState, Phase
from .summary import SummaryHook
from .triggers import After, Every, Moment, Trigger

__all__ = [
    "After",
    "CheckpointHook",
    "Every",
    "History",
    "Hook",
    "LoggingHook",
    "LoopState",
    "Moment",
    "NanHook",
    "Phase",
    "ProgressHook",
    "SummaryHook",
    "Trigger",
]
