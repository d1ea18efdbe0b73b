"""The `@dist` decorator, which turns a class into a server of events."""

from collections.abc import Callable, Mapping
from typing import Any

from rollcast.messaging.errors import ClosedError
from rollcast.messaging.proxy import Proxy
from rollcast.messaging.register_table import Event, Handler, RegisterTable

_POLL_SECONDS = 1.0


def dist(proxy: Proxy, handler_dict: Mapping[Event, Handler]) -> Callable[[type], type[Any]]:
    """Returns a class decorator that adds a `launch()` method, which handles messages until the proxy is closed.

    Args:
        proxy: The proxy whose messages are handled.
        handler_dict: A handler for each event, in the form that `RegisterTable` describes. When an event is complete,
            `launch` calls `handler(instance, proxy, messages)`.

    Raises:
        ValueError: An event is malformed. This is raised when the class is decorated.
    """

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
        new_table()  # This reports a malformed event now, and not at launch.
        names = {"launch": launch, "__module__": cls.__module__, "__qualname__": cls.__qualname__}
        return type(cls)(cls.__name__, (cls,), names | {"__doc__": cls.__doc__})

    return decorate
