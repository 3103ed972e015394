"""The hook protocol, its triggers, and every hook that we ship."""

from .checkpoint import CheckpointHook
from .history import History
from .json_lines import JsonLinesHook
from .keep_best import KeepBestHook
from .logging_hook import LoggingHook
from .nan import NanHook
from .profile import ProfileHook
from .progress import ProgressHook
from .protocol import Hook, LoopState, Phase, StopTraining
from .schedules import AnnealHook, FileScheduleHook, PlateauHook, ScheduleHook
from .stopping import StopHook, TimeLimitHook
from .summary import SummaryHook
from .tensors import DumpTensorsHook, MovingAverageHook, RunOpHook
from .triggers import Above, After, Below, Every, Moment, Trigger
from .validation import ValidationHook

__all__ = [
    "Above",
    "After",
    "AnnealHook",
    "Below",
    "CheckpointHook",
    "DumpTensorsHook",
    "Every",
    "FileScheduleHook",
    "History",
    "Hook",
    "JsonLinesHook",
    "KeepBestHook",
    "LoggingHook",
    "LoopState",
    "Moment",
    "MovingAverageHook",
    "NanHook",
    "Phase",
    "PlateauHook",
    "ProfileHook",
    "ProgressHook",
    "RunOpHook",
    "ScheduleHook",
    "StopHook",
    "StopTraining",
    "SummaryHook",
    "TimeLimitHook",
    "Trigger",
    "ValidationHook",
]
