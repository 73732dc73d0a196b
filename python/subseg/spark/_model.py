"""What both kinds of model share: their bytes, saving and loading."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from pyspark.ml import Model
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasFeaturesCol
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, StructField

from .. import _native
from .._options import StrPath
from . import _passes

_Self = TypeVar("_Self", bound="SubsegModel")
_Owner = TypeVar("_Owner", bound=Params)


def whole_number(name: str, doc: str) -> Param[int]:
    return Param(Params._dummy(), name, doc, TypeConverters.toInt)


def text(name: str, doc: str) -> Param[str]:
    return Param(Params._dummy(), name, doc, TypeConverters.toString)


def setter(name: str) -> Callable[[_Owner, Any], _Owner]:
    """The method that sets the param `name`."""

    def set_param(self: _Owner, value: Any) -> _Owner:
        return self._set(**{name: value})

    set_param.__doc__ = f"Set `{name}`."
    return set_param


def getter(name: str) -> Callable[[Params], Any]:
    """The method that gives the param `name`, or `None` if it is unset."""

    def get_param(self: Params) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    get_param.__doc__ = f"The value of `{name}`."
    return get_param


class SubsegModel(Model, HasFeaturesCol, MLReadable[Any], MLWritable):
    """The bytes of a model file, and the names of the columns that it adds."""

    _COMMAND: ClassVar[str]
    # For each column of the native module's: the param that names it, and its type.
    _OUTPUTS: ClassVar[dict[str, tuple[str, DataType]]]

    setFeaturesCol = setter("featuresCol")

    def __init__(self, model: bytes) -> None:
        super().__init__()
        description = json.loads(_native.describe(model))
        if description["command"] != self._COMMAND:
            raise ValueError(f"this is a model of {description['command']}, not of {self._COMMAND}")
        self._model, self._description = model, description
        features = description["features"]
        self._length: int = len(features["Named"]) if "Named" in features else features["Vector"]["length"]

    @classmethod
    def loadLocal(cls: type[_Self], result: StrPath) -> _Self:
        """The model in a result folder or a model file on the driver's disk. Features go by position."""
        return cls(_native.read_model(result))

    def setParams(self: _Self, **params: str) -> _Self:
        """Set `featuresCol`, or the names of the added columns. An empty name leaves that column out."""
        return self._set(**params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        added = {
            source: StructField(self.getOrDefault(param), kind)
            for source, (param, kind) in self._OUTPUTS.items()
            if self.getOrDefault(param)
        }
        return _passes.transform(dataset, self.getFeaturesCol(), self._model, added)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls: type[_Self]) -> MLReader[_Self]:
        return _Reader(cls)


class _Writer(MLWriter):
    def __init__(self, instance: SubsegModel) -> None:
        super().__init__()
        self.instance = instance

    def saveImpl(self, path: str) -> None:
        DefaultParamsWriter.saveMetadata(self.instance, path, self.sparkSession)
        data = self.sparkSession.createDataFrame([(self.instance._model,)], "model binary")
        data.coalesce(1).write.parquet(f"{path}/data")


class _Reader(MLReader[_Self]):
    def __init__(self, kind: type[_Self]) -> None:
        super().__init__()
        self.kind = kind

    def load(self, path: str) -> _Self:
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        instance = self.kind(bytes(self.sparkSession.read.parquet(f"{path}/data").collect()[0]["model"]))
        instance._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(instance, metadata)
        return instance
