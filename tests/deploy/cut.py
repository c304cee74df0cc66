"""A ProxyCommand to the board's sshd that drops the link after some bytes, or at a file's sight."""

import os
import select
import socket
import sys

most_bytes, sign = int(sys.argv[1]), sys.argv[2]
with socket.create_connection(("127.0.0.1", 22)) as board:
    while most_bytes > 0 and not os.path.exists(sign):
        for source in select.select([0, board.fileno()], [], [], 0.002)[0]:
            if not (data := os.read(source, 65536)):
                sys.exit()
            if source == 0:
                board.sendall(data)
                most_bytes -= len(data)
            else:
                sys.stdout.buffer.write(data)
                sys.stdout.flush()
