"""Event-vision pipelines across processes, with an exact account of every packet.

The names below and `irispipe.cli` are the public API. They load on first use, so that the command
line starts without numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irispipe.errors import InputError as InputError
    from irispipe.fields import freeze as freeze
    from irispipe.files.flusher import Flusher as Flusher
    from irispipe.graph import Graph as Graph
    from irispipe.node import Facts as Facts
    from irispipe.node import Input as Input
    from irispipe.node import NamedBy as NamedBy
    from irispipe.node import Node as Node
    from irispipe.node import SameAs as SameAs
    from irispipe.node import Source as Source
    from irispipe.packet import Emit as Emit
    from irispipe.packet import Gap as Gap
    from irispipe.packet import Packet as Packet
    from irispipe.packet import Progress as Progress
    from irispipe.packet import Yields as Yields
    from irispipe.payload import Payload as Payload
    from irispipe.report.build import write_report as write_report
    from irispipe.result import Interrupted as Interrupted
    from irispipe.result import Result as Result
    from irispipe.result import RunFailed as RunFailed
    from irispipe.service import Service as Service
    from irispipe.settings import Duration as Duration
    from irispipe.settings import InputFile as InputFile
    from irispipe.settings import InputPath as InputPath
    from irispipe.settings import setting as setting
    from irispipe.tables import csv_cell as csv_cell

_HOMES = {
    "errors": ["InputError"],
    "fields": ["freeze"],
    "files.flusher": ["Flusher"],
    "graph": ["Graph"],
    "node": ["Facts", "Input", "NamedBy", "Node", "SameAs", "Source"],
    "packet": ["Emit", "Gap", "Packet", "Progress", "Yields"],
    "payload": ["Payload"],
    "report.build": ["write_report"],
    "result": ["Interrupted", "Result", "RunFailed"],
    "service": ["Service"],
    "settings": ["Duration", "InputFile", "InputPath", "setting"],
    "tables": ["csv_cell"],
}
__all__ = [name for names in _HOMES.values() for name in names]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"irispipe.{module}"), name)
        raise AttributeError(f"module 'irispipe' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
