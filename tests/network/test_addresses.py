"""Names are looked up by the system's resolver, and judged by what it returns."""

import resource
import shlex
import socket
import threading

from world import HOST, Case, reached_at


class Addresses(Case):
    def test_a_listed_name_does_not_open_a_nearby_address(self):
        for kind, said in (
            ("loopback", "loopback"),
            ("private", "10.0.0.9"),
            ("own", "this machine"),
        ):
            name = f"{kind}.example.com"
            script, listed = f"curl -fsS {name}/f", ["--allow-host", name, "--allow-host", "*"]
            reached_at.clear()
            denial = self.confined(script, *listed).denials[f"{name}:80"]
            self.assertIn(said, denial["rule"])
            self.assertEqual(reached_at, [])
            self.assert_served(self.confined(script, *listed, *shlex.split(denial["remedy"])))

    def test_only_the_permitted_address_of_a_name_is_dialled(self):
        reached_at.clear()
        self.assert_served(self.confined("curl -fsS mixed.example.com/f", "--allow-host", "*"))
        self.assertEqual(reached_at, ["198.51.100.7"])

    def test_a_denied_range_beats_a_listed_name(self):
        rules = ["--allow-host", HOST, "--deny-host", "198.51.100.0/24"]
        denial = self.confined(f"curl -fsS {HOST}/f", *rules).denials[f"{HOST}:80"]
        self.assertIn("198.51.100.0/24", denial["rule"])

    def test_without_a_supervisor_a_client_that_ignores_the_proxy_gets_nowhere(self):
        script = "curl -fsS --noproxy '*' 198.51.100.7/f"
        done = self.confined(script, "--unsupervised", "--allow-host", "*")
        self.assertNotEqual(done.returncode, 0)
        self.assert_served(self.confined(script, "--allow-host", "*"))

    def test_connections_outnumber_the_commands_descriptor_limit(self):
        hold = f"""
import os, socket
port = int(os.environ['HTTPS_PROXY'].rpartition(':')[2])
held = [socket.create_connection(('127.0.0.1', port)) for _ in range(50)]
for each in held:
    each.sendall(b'CONNECT {HOST}:80 HTTP/1.1\\n\\n')
    assert b' 200 ' in each.recv(99)
"""
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (90, limits[1]))
        done = self.confined(f'python3 -c "{hold}"; ulimit -n', "--allow-host", HOST)
        self.assertEqual(done.stdout, "90\n")

    def test_the_users_proxy_is_used_and_its_password_is_not_shown(self):
        heard = []

        def answer_once():
            with listener.accept()[0] as client:
                heard.append(client.recv(4096).decode())
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nchained")

        with socket.create_server(("127.0.0.1", 3128)) as listener:
            threading.Thread(target=answer_once, daemon=True).start()
            self.variables.update(HTTPS_PROXY="http://me:hunter2@127.0.0.1:3128", NO_PROXY=HOST)
            script = f"curl -fsS {HOST}/f unknown.example.com/f; env"
            done = self.confined(script, "--allow-host", "*.example.com")
        self.assertIn("servedchained", done.stdout)
        self.assertNotIn("hunter2", done.stdout)
        self.assertIn("Proxy-Authorization: Basic bWU6aHVudGVyMg==", heard[0])
