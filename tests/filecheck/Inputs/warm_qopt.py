"""`qopt`, forked from a process that has done its imports, which take longer than a test does.

`warm_qopt.py SOCKET` serves until its standard input closes. `call` stands in for the command.
"""

import json
import os
import select
import signal
import socket
import sys
import traceback


def call(address):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"!"], [0, 1, 2])
        connection.sendall(json.dumps([sys.argv[1:], os.getcwd()]).encode())  # noqa: PTH109
        connection.shutdown(socket.SHUT_WR)
        status = connection.recv(1)
    sys.exit(status[0] if status else "qopt crashed")


def answer(connection, main):
    _, streams, *_ = socket.recv_fds(connection, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    sys.argv[1:], folder = json.load(connection.makefile())
    os.chdir(folder)
    try:
        status = main()
    except SystemExit as stop:
        status = stop.code
    sys.stdout.flush()
    connection.sendall(bytes([status]))


def serve(address):
    server = socket.create_server(address, family=socket.AF_UNIX)
    os.write(1, b"listening\n")
    from qnnc.tools import qopt, qopt_driver  # noqa: F401

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
        with server.accept()[0] as connection:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                try:
                    answer(connection, qopt.main)
                except BaseException:
                    traceback.print_exc()
                os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1])
