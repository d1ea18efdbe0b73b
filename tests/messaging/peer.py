"""A peer in a process of its own. It takes Proxy's arguments as JSON, and prints each message that it gets."""

import ctypes
import json
import os
import signal
import sys

from rollcast import Proxy

arguments = json.loads(sys.argv[1])
# What it does with a task depends on its mood, so that a replacement can answer what killed its predecessor.
mood = arguments.pop("mood", "answer")

with Proxy(**arguments) as proxy:
    print(json.dumps("joined"), flush=True)
    for message in proxy.receive():
        print(json.dumps([message.tag, message.payload], default=len), flush=True)
        if message.tag == "task" and mood == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if message.tag == "task" and mood == "raise":
            raise RuntimeError("a bug")
        if message.tag == "task" and mood == "freeze":
            os.kill(os.getpid(), signal.SIGSTOP)
        if message.tag == "busy":
            ctypes.PyDLL(None).sleep(message.payload)  # Holds the GIL, as a simulator's long C call does.
        if message.tag == "exit":
            break
        if message.tag != "note":
            proxy.reply(message, payload=[message.payload, os.getpid()])
