"""reach.py HOST: fails unless a connection to that Service opens."""

import socket
import sys

socket.create_connection((sys.argv[1], 8490), timeout=2).close()
