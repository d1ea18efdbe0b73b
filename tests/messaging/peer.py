"""A peer in a process of its own. It takes Proxy's arguments as JSON, and prints each message that it gets."""

import ctypes
import json
import os
import signal
import sys

from rollcast import Proxy

arguments = json.loads(sys.argv[1])
# The behaviour is an argument, so that a replacement can answer the task that killed its predecessor.
behaviour = arguments.pop("behaviour", "answer")
if pretend := arguments.pop("pretend", None):
    from rollcast import version
    from rollcast.messaging import wire

    wire.PROTOCOL_VERSION, version.__version__ = pretend

with Proxy(**arguments) as proxy:
    print(json.dumps("joined"), flush=True)
    for message in proxy.receive():
        print(json.dumps([message.tag, message.payload], default=len), flush=True)
        if message.tag == "task" and behaviour == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if message.tag == "task" and behaviour == "raise":
            raise RuntimeError("a bug")
        if message.tag == "task" and behaviour == "freeze":
            os.kill(os.getpid(), signal.SIGSTOP)
        if message.tag == "busy":
            ctypes.PyDLL(None).sleep(message.payload)  # Holds the GIL, as a simulator's long C call does.
        if message.tag == "exit":
            break
        if message.tag != "note":
            proxy.reply(message, payload=[message.payload, os.getpid()])
