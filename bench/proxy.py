#!/usr/bin/env python3
"""Measures the proxy: one stream against a socat relay, a direct connection and an intercepted
download against a tunnelled one, and memory with 500 connections.

    bench/proxy.py target/release/hedgerow

It needs curl, openssl and socat, and moves into a network namespace of its own.
"""

import os
import re
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

ROUNDS = 7
STREAM_MIB = 2048
CONNECTIONS = 500
# Random, as archives are. Zeros would make the search for secrets look free.
MIB = os.urandom(1 << 20)
SOURCE, RELAY, ECHO = 7001, 7002, 7003
TLS_SOURCE = 7443
# Not the loopback's, so that a client which ignores the proxy is taken there all the same.
FAR_HOST = "198.51.100.7"


def source(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (STREAM_MIB << 20))
            for _ in range(STREAM_MIB):
                client.sendall(MIB)


def speed(prefix: list[str], port: int, *options: str, host: str = "127.0.0.1") -> float:
    """In MB/s, as curl measures it, so without the time to launch."""
    curl = ["curl", "-fsS", "-o", os.devnull, "-w", "%{speed_download}", "--noproxy", ""]
    retry = ["--retry", "3", "--retry-connrefused"]
    return (
        float(subprocess.check_output([*prefix, *curl, *retry, *options, f"{host}:{port}"])) / 1e6
    )


def compare(names: list[str], rounds: Sequence[Sequence[float]], first: str) -> None:
    for column, name in enumerate(names):
        median = statistics.median(speeds[column] for speeds in rounds)
        ratio = statistics.median(speeds[column] / speeds[0] for speeds in rounds)
        print(f"{name:<12}{median:6.0f} MB/s  {ratio:.2f} of {first}")


def throughput(confined: list[str]) -> None:
    listener = socket.create_server(("127.0.0.1", SOURCE))
    threading.Thread(target=source, args=[listener], daemon=True).start()
    socat = ["socat", f"TCP-LISTEN:{RELAY},bind=127.0.0.1,fork", f"TCP:127.0.0.1:{SOURCE}"]
    with subprocess.Popen(socat) as relay:
        try:
            rounds = [
                (speed([], RELAY), speed(confined, SOURCE, "-p"), speed(confined, SOURCE))
                for _ in range(ROUNDS)
            ]
        finally:
            relay.terminate()
    compare(["socat", "CONNECT", "plain HTTP"], rounds, "socat")


def direct(confined: list[str]) -> None:
    listener = socket.create_server((FAR_HOST, SOURCE))
    threading.Thread(target=source, args=[listener], daemon=True).start()
    allowing = [*confined[:-1], "--allow-host", FAR_HOST, "--"]
    rounds = [
        [speed(allowing, SOURCE, *options, host=FAR_HOST) for options in (["-p"], ["-x", ""])]
        for _ in range(ROUNDS)
    ]
    compare(["proxied", "direct"], rounds, "proxied")


def interception(confined: list[str], folder: Path) -> None:
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    files = ["-keyout", str(key), "-out", str(certificate)]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    listener = tls.wrap_socket(socket.create_server(("127.0.0.1", TLS_SOURCE)), server_side=True)
    threading.Thread(target=source, args=[listener], daemon=True).start()
    variables = [f"SSL_CERT_FILE={certificate}", "TOKEN=made-up-0123456789abcdefghijklmnopqrstuv"]
    tunnelled = [*confined[:2], *variables, *confined[2:]]
    intercepted = [*tunnelled[:-1], "--secret", f"TOKEN@127.0.0.1:{TLS_SOURCE}", "--"]
    https = ["--proto-default", "https"]
    rounds = [
        (speed(tunnelled, TLS_SOURCE, *https), speed(intercepted, TLS_SOURCE, *https))
        for _ in range(ROUNDS)
    ]
    compare(["tunnelled", "intercepted"], rounds, "tunnelled HTTPS")


def echo(client: socket.socket) -> None:
    with client:
        while data := client.recv(1 << 16):
            client.sendall(data)


def crowd() -> None:
    """Runs confined. Fills every buffer of every tunnel, then holds them all open."""
    proxy = urlsplit(os.environ["HTTPS_PROXY"])
    block = MIB[: 128 << 10]
    tunnels = [
        socket.create_connection((proxy.hostname, proxy.port or 80)) for _ in range(CONNECTIONS)
    ]
    for tunnel in tunnels:
        tunnel.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % ECHO)
    streams = [tunnel.makefile("rb") for tunnel in tunnels]
    for tunnel, stream in zip(tunnels, streams, strict=True):
        if b" 200 " in stream.readline() + stream.readline():
            tunnel.sendall(block)
    print(sum(stream.read(len(block)) == block for stream in streams), flush=True)
    sys.stdin.read()


def memory(confined: list[str]) -> None:
    listener = socket.create_server(("127.0.0.1", ECHO), backlog=CONNECTIONS)
    command = [*confined, sys.executable, __file__, "--crowd"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        listener.settimeout(30)
        for _ in range(CONNECTIONS):
            threading.Thread(target=echo, args=[listener.accept()[0]], daemon=True).start()
        assert run.stdout is not None
        completed = int(run.stdout.readline())
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())[0]
    print(
        f"{completed} of {CONNECTIONS} connections completed, peak {int(peak) * 1024 / 1e6:.0f} MB"
    )


def main() -> None:
    match sys.argv[1:]:
        case ["--crowd"]:
            crowd()
        case ["--inside", hedgerow]:
            with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
                workspace = Path(home, "work")
                workspace.mkdir()
                confined = ["env", "-i", f"HOME={home}", f"PATH={os.environ['PATH']}", hedgerow]
                confined += ["run", "-C", str(workspace), "--allow-host", "127.0.0.1", "--"]
                throughput(confined)
                direct(confined)
                interception(confined, workspace)
                memory(confined)
        case [hedgerow] if not hedgerow.startswith("-"):
            unshare = ["unshare", "--map-current-user", "--keep-caps", "--net", "sh", "-c"]
            script = f"ip link set lo up && ip address add {FAR_HOST} dev lo"
            script += ' && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
            inside = [sys.executable, __file__, "--inside", os.path.abspath(hedgerow)]
            os.execvp("unshare", [*unshare, script, "sh", *inside])
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
