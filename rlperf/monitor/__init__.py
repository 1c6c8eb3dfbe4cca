"""Gymnasium wrappers that count and time a training run, and the sinks that they write to."""

from rlperf.monitor.single import TrainMonitor
from rlperf.monitor.sinks import ConsoleSink, JsonLinesSink, TensorBoardSink, WandbSink
from rlperf.monitor.vector import VectorTrainMonitor

__all__ = [
    "ConsoleSink",
    "JsonLinesSink",
    "TensorBoardSink",
    "TrainMonitor",
    "VectorTrainMonitor",
    "WandbSink",
]
