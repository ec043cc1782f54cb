"""Overlapping runs of one workspace share a loopback, and none of their permissions."""

import contextlib
import socket
import subprocess
import sys

from world import BACKENDS, HEDGEROW, Case, write

# Serves at an address until its input closes: a port, a path, or `@` and an abstract name.
SERVER = """
import socket, sys, threading
place = sys.argv[1]
server = socket.socket(socket.AF_INET if place.isdigit() else socket.AF_UNIX)
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
server.bind(("127.0.0.1", int(place)) if place.isdigit() else place.replace("@", "\\0"))
server.listen()
def serve():
    while True:
        with server.accept()[0] as client:
            client.sendall(b"served")
threading.Thread(target=serve, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""
CLIENT = """
import socket, sys
place = sys.argv[1]
client = socket.socket(socket.AF_INET if place.isdigit() else socket.AF_UNIX)
client.connect(("127.0.0.1", int(place)) if place.isdigit() else place.replace("@", "\\0"))
print(client.recv(9))
"""
# Asks for the web server's file at every port of the loopback that has a listener.
VISIT_ALL = """
for port in $(awk '$4 == "0A" { print substr($2, 10) }' /proc/net/tcp); do
  curl -s --noproxy '*' "127.0.0.1:$((0x$port))/f" || true
done
"""
WIDER = ["--allow-host", "example.com"]


class Sharing(Case):
    @contextlib.contextmanager
    def serving(self, place, *options):
        (self.workspace / place).unlink(missing_ok=True)
        line = [HEDGEROW, "run", *options, "--", sys.executable, "-c", SERVER, place]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(line, cwd=self.workspace, env=self.variables, **pipes) as server:
            self.assertEqual(server.stdout.readline(), b"\n")
            yield

    def reaches(self, place, *options):
        write(self.workspace / "client.py", CLIENT)
        return "served" in self.confined(f"{sys.executable} client.py {place}", *options).stdout

    def test_a_server_is_reached_with_more_permissions_or_fewer(self):
        for backend in BACKENDS:
            plain = ["--backend", backend]
            for server, client in (plain, plain + WIDER), (plain + WIDER, plain):
                with self.subTest(server=server), self.serving("7001", *server):
                    self.assertTrue(self.reaches("7001", *client))

    def test_a_unix_socket_takes_all_of_its_owners_permissions(self):
        for backend in BACKENDS:
            plain = ["--backend", backend]
            for place in "socket", "@name":
                with (
                    self.subTest(backend=backend, place=place),
                    self.serving(place, *plain, *WIDER),
                ):
                    self.assertTrue(self.reaches(place, *plain, *WIDER, "--host-port", "80"))
                    self.assertFalse(self.reaches(place, *plain))
                    self.assertFalse(self.reaches(place, *plain, *WIDER, "--hide", "notes"))

    def test_a_host_port_stays_with_the_run_that_may_reach_it(self):
        visit = "curl -s --noproxy '*' 127.0.0.1/f || true"
        for backend in BACKENDS:
            plain = ["--backend", backend]
            with self.subTest(backend=backend), self.serving("socket", *plain, "--host-port", "80"):
                self.assert_served(self.confined(visit, *plain, "--host-port", "80"))
                self.assertNotIn("served", self.confined(visit + VISIT_ALL, *plain).stdout)

    def test_a_host_port_gets_what_a_client_sent_before_it_left(self):
        with socket.create_server(("127.0.0.1", 7003)) as server:
            server.settimeout(60)
            self.confined(
                "bash -c 'echo -n hello >/dev/tcp/127.0.0.1/7003'; sleep 1", "--host-port", "7003"
            )
            with server.accept()[0] as client:
                self.assertEqual(client.recv(9), b"hello")

    def test_a_port_is_published_only_for_the_runs_that_publish_it(self):
        plain = ["--backend", "namespaces"]
        publishing = [*plain, "--publish", "7002"]
        with self.serving("socket", *publishing):
            for options, answer in (publishing, b"served"), (plain, b""):
                with (
                    self.serving("7002", *options),
                    socket.create_connection(("127.0.0.1", 7002)) as client,
                ):
                    self.assertEqual(client.recv(9), answer)
