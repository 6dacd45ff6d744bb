"""The gateway: one small process that holds every session's loopback, proxy and open ports.

It is apart from the host so that a download or a dev server goes on when the host is killed, and
because only a process inside the sessions' user namespace can make sockets in their networks.
It decides nothing: it asks the host. It uses threads, since asyncio would double its memory.
"""

# A command's connection to the gateway. The session's network lasts as long as one is open.
HOLD_FD = 20
PRIVATE_PROXY_PORT = 61080  # above the ports that the kernel hands out
