"""`@dist`: turns a class into a server of events."""

from collections.abc import Callable, Mapping
from typing import Any

from rollcast.messaging.errors import ClosedError
from rollcast.messaging.proxy import Proxy
from rollcast.messaging.register_table import Event, Handler, RegisterTable

_POLL_SECONDS = 1.0


def dist(proxy: Proxy, handler_dict: Mapping[Event, Handler]) -> Callable[[type], type[Any]]:
    """Gives a class `launch()`, which calls `handler(instance, proxy, messages)` until the proxy is closed."""

    def new_table() -> RegisterTable:
        table = RegisterTable(proxy.get_peers)
        for event, handler in handler_dict.items():
            table.register_event_handler(event, handler)
        return table

    def launch(instance: object) -> None:
        table = new_table()
        while True:
            # The loss of a peer wakes this too, because it can complete an event that counts a share of them.
            try:
                message = proxy.poll(_POLL_SECONDS, changes=proxy.changes)
            except ClosedError:
                return
            if message is not None:
                table.push(message)
            for handler, messages in table.get():
                handler(instance, proxy, messages)

    def decorate(cls: type) -> type[Any]:
        new_table()  # So that a bad event is refused here, and not at launch.
        names = {"launch": launch, "__module__": cls.__module__, "__qualname__": cls.__qualname__}
        return type(cls)(cls.__name__, (cls,), names | {"__doc__": cls.__doc__})

    return decorate
