"""Clients that know of no proxy reach allowed hosts, and no query leaves the machine."""

import contextlib
import functools
import shlex
import socket
import socketserver
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

from world import BACKENDS, HEDGEROW, HOST, SITE, TOP, Case, java_trust, sh, write

# Unlike HOST, it is known only to the name server.
DATABASE = "db.example.com"
DATABASE_ADDRESS = "198.51.100.20"
NAME_SERVER = "198.51.100.53"
ECHO, CLOSED, SILENT = 7010, 7011, 7012

PRELUDE = f"""
import errno, os, select, socket, sys, time
DATABASE, NAME_SERVER, ECHO, SILENT = {DATABASE!r}, {NAME_SERVER!r}, {ECHO}, {SILENT}
def outcome(call, *arguments):
    try:
        call(*arguments)
        return "ok"
    except OSError as error:
        return type(error).__name__
def echoed(client):
    client.sendall(b"served")
    return client.recv(9).decode()
def visit(host, port=ECHO):
    return echoed(socket.create_connection((host, port), 60))
"""
POM = """<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"""
PARENT = "<groupId>example</groupId><artifactId>parent</artifactId><version>1</version>"

# The name in each query that the name server has had.
asked = []


class NameServer(socketserver.BaseRequestHandler):
    def handle(self):
        query, server = self.request
        name, _, kind = query[12:].partition(b"\0")
        asked.append(name)
        is_known = name == b"\x02db\x07example\x03com"
        has_record = is_known and kind.startswith(b"\0\1")
        header = query[:2] + bytes([0x85, 0x80 if is_known else 0x83, 0, 1, 0, has_record])
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(DATABASE_ADDRESS)
        reply = header + bytes(4) + name + b"\0" + kind[:4] + record * has_record
        server.sendto(reply, self.client_address)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)


class EchoServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 128


@functools.cache
def serve_names():
    servers = socketserver.UDPServer((NAME_SERVER, 53), NameServer), EchoServer(("::", ECHO), Echo)
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()


class DirectCase(Case):
    def setUp(self):
        super().setUp()
        serve_names()


class RealClients(DirectCase):
    def test_redis_cli(self):
        alive = TOP / "redis.pid"
        options = ["--bind", DATABASE_ADDRESS, "--protected-mode", "no", "--pidfile", alive]
        self.start_server(["redis-server", *options, "--save", ""], alive.exists)
        self.check_client(f"redis-cli -e -h {DATABASE} echo served", port=6379, host=DATABASE)

    def test_psql(self):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        sh(f"""{programs}/initdb --no-sync --no-locale -D cluster
            echo host all all all trust >cluster/pg_hba.conf""")
        server = [programs / "postgres", "-D", TOP / "cluster", "-h", DATABASE_ADDRESS, "-k", ""]
        ready = [programs / "pg_isready", "-qh", DATABASE_ADDRESS]
        self.start_server(server, lambda: subprocess.call(ready) == 0)
        query = f"""psql -h {DATABASE} -tc "select 'ser' || 'ved'" postgres"""
        self.check_client(query, port=5432, host=DATABASE)

    def test_node_https_get(self):
        get = f"require('https').get('https://{HOST}/f', reply => reply.pipe(process.stdout))"
        self.check_client(f'node -e "{get}"')

    def test_nodes_own_resolver(self):
        connect = f"net.connect({ECHO}, address).end('served').pipe(process.stdout)"
        script = f"dns.promises.resolve4('{DATABASE}').then(([address]) => {connect})"
        self.check_client(f'node -e "{script}"', port=ECHO, host=DATABASE)

    def test_maven(self):
        parent = POM.format(f"{PARENT}<name>served</name>")
        write(SITE / "maven/example/parent/1/parent-1.pom", parent)
        central = f"<repository><id>central</id><url>https://{HOST}/maven</url></repository>"
        child = f"<parent>{PARENT}<relativePath/></parent><artifactId>child</artifactId>"
        write(TOP / "pom.xml", POM.format(f"{child}<repositories>{central}</repositories>"))
        script = f"""cp {TOP}/pom.xml .; mvn -B -q -U -Dmaven.repo.local=kept validate
            cat kept/example/parent/1/parent-1.pom"""
        self.check_client(
            script, MAVEN_OPTS=f"{java_trust()} -XX:TieredStopAtLevel=1", steered=True
        )

    def test_a_secret_reaches_its_host_unseen(self):
        self.variables["TOKEN"] = "made-up-value"
        script = f"curl -fsS -v --noproxy '*' https://{HOST}/f"
        for backend in BACKENDS:
            plain = self.confined(script, "--backend", backend, "--allow-host", HOST)
            intercepted = self.confined(script, "--backend", backend, "--secret", f"TOKEN@{HOST}")
            self.assert_served(intercepted)
            self.assertIn(f"issuer: CN={HOST}", plain.stdout)
            self.assertNotIn(f"issuer: CN={HOST}", intercepted.stdout)


class Connections(DirectCase):
    def command(self, program):
        write(self.home / "program.py", PRELUDE + textwrap.dedent(program))
        return f"{sys.executable} ~/program.py"

    def runs(self, program, *options):
        return [
            self.confined(self.command(program), "-q", "--backend", it, *options) for it in BACKENDS
        ]

    def bare(self, program):
        line = self.command(program)
        return subprocess.check_output(line, shell=True, env=self.variables, text=True).strip()

    def assert_prints(self, expected, program, *options):
        """Returns what the last run was denied."""
        for done in self.runs(program, *options):
            self.assertEqual(done.stdout.strip(), expected)
        return done.denials

    def assert_as_unconfined(self, expected, program, *options):
        self.assertEqual(self.bare(program), expected)
        self.assert_prints(expected, program, *options)

    def test_no_query_leaves_for_a_host_that_is_not_allowed(self):
        program = "print(outcome(visit, DATABASE))"
        asked.clear()
        for options in [], ["--allow-host", f"{DATABASE}:1"]:
            denials = self.assert_prints("PermissionError", program, *options)
            remedies = [denial["remedy"] for denial in denials.values()]
            self.assertEqual(remedies, [f"--allow-host {DATABASE}:{ECHO}"])
        self.assertEqual(asked, [])
        self.assertEqual(self.bare(program), "ok")
        self.assertNotEqual(asked, [])

    def test_a_reply_comes_from_the_server_that_was_asked(self):
        program = r"""
            query = b"id\1\0\0\1\0\0\0\0\0\0\2db\7example\3com\0\0\1\0\1"
            for family, prefix in (socket.AF_INET, ""), (socket.AF_INET6, "::ffff:"):
                client, server = socket.socket(family, socket.SOCK_DGRAM), prefix + NAME_SERVER
                for receive in client.recvfrom, client.recvmsg:
                    client.sendto(query, (server, 53))
                    reply, *_, sender = receive(512)
                    print(len(reply) - len(query), sender[:2] == (server, 53), end=" ")
                client.sendto(query, (server, 53))
                print(client.recvmsg(2)[:3] == (b"id", [], socket.MSG_TRUNC), end=" ")
        """
        self.assert_as_unconfined(" ".join(["16 True 16 True True"] * 2), program)

    def test_a_wait_for_a_datagram_ends_as_it_does_unconfined(self):
        program = r"""
            import ctypes, signal
            signal.signal(signal.SIGALRM, lambda *_: None)
            libc, room = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(99)
            for has_asked in False, True:
                client = socket.socket(type=socket.SOCK_DGRAM); client.bind(("127.0.0.1", 0))
                if has_asked:
                    client.sendto(b"id\1\0\0\1" + bytes(7) + b"\0\1\0\1", (NAME_SERVER, 53))
                    client.recv(512)
                signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
                libc.recvfrom(client.fileno(), room, 9, 0, room, ctypes.byref(ctypes.c_int(16)))
                signal.setitimer(signal.ITIMER_REAL, 0)
                print(errno.errorcode[ctypes.get_errno()], end=" ")
                client.sendto(b"own", client.getsockname())
                print(client.recvfrom(9) == (b"own", client.getsockname()), end=" ")
        """
        self.assert_as_unconfined("EINTR True EINTR True", program)

    def test_a_client_may_ask_only_for_families_that_the_machine_has(self):
        program = """
            for host, family in (DATABASE, socket.AF_INET), ("::1", socket.AF_UNSPEC):
                print(outcome(socket.getaddrinfo, host, 1, family, 0, 0, socket.AI_ADDRCONFIG), end=" ")
        """
        self.assert_as_unconfined("ok ok", program, "--allow-host", DATABASE)

    def test_a_datagram_goes_nowhere_and_its_host_is_named(self):
        program = 'print(outcome(socket.socket(type=socket.SOCK_DGRAM).sendto, b"", (DATABASE, 9)))'
        self.assertEqual(self.bare(program), "ok")
        denials = self.assert_prints("OSError", program, "--allow-host", DATABASE)
        self.assertEqual(list(denials), [f"{DATABASE}:9/udp"])

    def test_a_reserved_name_does_not_resolve(self):
        program = """
            names = "a.invalid", "a.test", "a.example"
            print(*{outcome(socket.gethostbyname, name) for name in names})
        """
        self.assert_as_unconfined("gaierror", program, "--allow-host", "*")

    def test_an_address_is_allowed_like_a_name(self):
        for address in DATABASE_ADDRESS, "[2001:db8::9]":
            program = f"print(visit({address.strip('[]')!r}))"
            self.check_client(
                self.command(program).replace("~", str(self.home)), ECHO, host=address
            )

    def test_an_address_is_not_allowed_by_its_name_or_a_wildcard(self):
        program = f"print(outcome(visit, {DATABASE_ADDRESS!r}))"
        self.assert_prints("PermissionError", program, "--allow-host", DATABASE)
        program = "print(outcome(visit, 'private.example.com'))"
        denials = self.assert_prints("ConnectionRefusedError", program, "--allow-host", "*")
        remedy = shlex.split(denials[f"private.example.com:{ECHO}"]["remedy"])
        self.assert_prints("ok", program, "--allow-host", "*", *remedy)

    def test_a_denied_name_is_not_reached_by_another_spelling(self):
        for name in DATABASE, HOST, "db.office.example.com":
            program = f"print(outcome(visit, {name!r}))"
            self.assert_prints("PermissionError", program, "--allow-host=*", f"--deny-host={name}")

    def test_connecting_fails_where_no_server_listens(self):
        program = f"""
            waiting = socket.socket(); waiting.setblocking(False)
            waiting.connect_ex((DATABASE, {CLOSED}))
            print(outcome(socket.socket().connect, (DATABASE, {CLOSED})), end=" ")
            select.select([], [waiting], [])
            print(errno.errorcode[waiting.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)])
        """
        expected = "ConnectionRefusedError ECONNREFUSED"
        self.assert_as_unconfined(expected, program, "--allow-host", DATABASE)

    def test_connecting_goes_on_while_the_server_keeps_it_waiting(self):
        program = """
            client = socket.socket(); client.setblocking(False)
            print(*[errno.errorcode[client.connect_ex((DATABASE, SILENT))] for _ in "12"], end=" ")
            print(visit(DATABASE), select.select([], [client], [], 0.2)[1])
        """
        # With its queue full, it ignores further clients.
        with socket.create_server(("", SILENT), backlog=0), contextlib.ExitStack() as held:
            held.enter_context(socket.create_connection((DATABASE_ADDRESS, SILENT)))
            expected = "EINPROGRESS EALREADY served []"
            self.assert_as_unconfined(expected, program, "--allow-host", DATABASE)

    def test_many_connections_each_get_their_own_bytes(self):
        program = """
            clients = [socket.socket(socket.AF_INET6) for _ in range(50)]
            address = "::ffff:" + socket.gethostbyname(DATABASE)
            for client in clients:
                client.setblocking(False); client.connect_ex((address, ECHO)); client.settimeout(60)
            for number, client in enumerate(clients):
                client.sendall(bytes([number]) * 9999); client.shutdown(socket.SHUT_WR)
            print(all(it.makefile("rb").read() == bytes([n]) * 9999 for n, it in enumerate(clients)))
        """
        self.assert_as_unconfined("True", program, "--allow-host", DATABASE)

    def test_what_a_client_sent_before_it_left_arrives(self):
        with socket.create_server((DATABASE_ADDRESS, 7013)) as server:
            server.settimeout(60)
            for backend in BACKENDS:
                script = f"exec bash -c 'echo -n hello >/dev/tcp/{DATABASE}/7013'"
                self.confined(script, "--backend", backend, "--allow-host", DATABASE)
                with server.accept()[0] as client:
                    self.assertEqual(client.recv(9), b"hello")

    def test_an_overlapping_run_gets_no_permission_with_an_address(self):
        holder = "print(visit(DATABASE), socket.gethostbyname(DATABASE), flush=True); input()"
        for backend in BACKENDS:
            line = [HEDGEROW, "run", "--backend", backend, "--allow-host", DATABASE, "--"]
            line += [sys.executable, "-c", PRELUDE + holder]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen(line, cwd=self.workspace, env=self.variables, **pipes) as first:
                said, address = first.stdout.readline().split()
                visit = self.command(f"print(outcome(visit, {address!r}))")
                outcomes = [
                    self.confined(visit, "-q", "--backend", backend, *options).stdout.strip()
                    for options in ([], ["--allow-host", DATABASE])
                ]
                first.communicate("\n")
            self.assertEqual([said, *outcomes], ["served", "PermissionError", "ok"])

    def test_a_nested_run_goes_through_its_own_proxy(self):
        direct = self.command(f"print(outcome(visit, {DATABASE_ADDRESS!r}))")
        for backend in BACKENDS:
            outer = ["--backend", backend, "--allow-host", "*"]
            script = f"{direct}; {HEDGEROW} run -q -- {direct}"
            self.assertEqual(self.confined(script, "-q", *outer).stdout.split(), ["ok", "OSError"])
            script = f"{HEDGEROW} run --allow-host {DATABASE} -- curl -fsS {DATABASE}/f"
            self.assert_served(self.confined(script, *outer))

    def test_no_client_needs_settings_of_its_own(self):
        script = 'echo "$GIT_SSH_COMMAND$NODE_OPTIONS$NODE_USE_ENV_PROXY$JAVA_TOOL_OPTIONS"'
        for backend in BACKENDS:
            done = self.confined(script, "--backend", backend, "--allow-host", HOST)
            self.assertNotRegex(done.stdout, "(?i)proxy|ssh|require")
        done = self.confined(script, "--unsupervised", "--allow-host", HOST)
        self.assertIn("proxyHost", done.stdout)
