"""Adds up whatever it is sent, until the job ends."""

from rollcast import Proxy

with Proxy() as proxy:
    for message in proxy.receive():
        proxy.reply(message, payload=message.payload.sum())
        print(f"{proxy.component_name} added {len(message.payload)} numbers")
