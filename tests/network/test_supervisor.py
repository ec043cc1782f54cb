"""Corners of the supervisor that take a program of several calls. Each also runs unconfined."""

import socket
import subprocess
import sys
import textwrap
import time

from world import BACKENDS, HEDGEROW, Case, write

PRELUDE = """
import ctypes, errno, fcntl, os, resource, signal, socket, struct, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def works(call, *arguments):
    try:
        call(*arguments)
        return True
    except OSError:
        return False
def meanwhile(work):
    threading.Thread(target=lambda: [work() for _ in iter(int, 1)], daemon=True).start()
"""


class Supervisor(Case):
    def outputs(self, program, *, abi=10, backends=BACKENDS, options=()):
        """What the program prints on each back end, and then unconfined."""
        write(self.home / "program.py", PRELUDE + textwrap.dedent(program))
        self.variables["HEDGEROW_TEST_LANDLOCK_ABI"] = str(abi)
        line = f"exec {sys.executable} ~/program.py"
        runs = [self.confined(line, "-q", "--backend", name, *options) for name in backends]
        bare = subprocess.check_output(line, shell=True, cwd=self.workspace, env=self.variables)
        return [run.stdout.strip() for run in runs] + [bare.decode().strip()]

    def assert_as_unconfined(self, program, expected, **how):
        self.assertEqual(set(self.outputs(program, **how)), {expected})

    def assert_stopped(self, program, **how):
        *confined, bare = self.outputs(program, **how)
        self.assertEqual((set(confined), bare), ({"False"}, "True"))

    def test_a_failed_bind_claims_no_socket(self):
        with socket.socket(socket.AF_UNIX) as host:
            host.bind(str(self.home / "s"))
            host.listen()
            self.assert_stopped(
                """
                os.system("rm -rf d"); os.mkdir("d"); os.symlink("..", "e")
                if os.fork() == 0:
                    libc.syscall(446, 0, 0)
                    bound = socket.socket(socket.AF_UNIX); bound.bind("")
                    works(bound.bind, "d/s")
                    os._exit(0)
                os.wait(); os.rmdir("d"); os.rename("e", "d")
                print(works(socket.socket(socket.AF_UNIX).connect, "d/s"))
                """,
                abi=4,
            )

    def test_a_changing_folder_binds_nothing_in_git(self):
        (self.workspace / ".git").mkdir()
        self.assert_stopped("""
            top = os.getcwd()
            meanwhile(lambda: (os.chdir(top), os.chdir(".git")))
            for name in map(str, range(1000)):
                works(socket.socket(socket.AF_UNIX).bind, name)
                works(os.unlink, f"{top}/{name}")
            print(bool(os.listdir(f"{top}/.git")), flush=True); os._exit(0)
        """)

    def test_no_resolver_is_reached_on_the_shared_loopback(self):
        for address in "127.0.0.1", "127.0.0.11":
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as host:
                host.bind((address, 53))
                host.settimeout(60)
                program = f"""
                    sender = os.environ.get("HEDGEROW", "unconfined").encode()
                    socket.socket(type=socket.SOCK_DGRAM).sendto(sender, ("{address}", 53))
                """
                self.outputs(program, backends=["landlock"])
                self.assertEqual(host.recv(99), b"unconfined")

    def test_closing_sockets_hides_no_port_of_the_hosts(self):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as host:
            host.bind(("127.0.0.1", 0))
            self.assert_stopped(
                f"""
                def udp(): return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
                def attempt():
                    ready, done = os.pipe()
                    if os.fork() == 0:
                        held = [udp() for _ in range(300)]
                        for each in held: each.bind(("127.0.0.1", 0))
                        os.write(done, b"x"); os._exit(0)
                    sender = udp(); os.read(ready, 1)
                    sent = [works(sender.sendto, b"x", {host.getsockname()}) for _ in range(5)]
                    os.wait()
                    return any(sent)
                print(any(attempt() for _ in range(15)))
                """,
                backends=["landlock"],
            )

    def test_no_descriptor_of_a_host_process_is_reached(self):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as host:
            program = f"print(works(os.open, '/proc/{host.pid}/fd/0', os.O_RDONLY | os.O_TRUNC))"
            self.assert_stopped(program, abi=1, backends=["landlock"])

    def test_a_terminal_sends_no_input_signals(self):
        program = """
            def signals(file):
                fcntl.fcntl(file, fcntl.F_SETFL, os.O_ASYNC)
                fcntl.ioctl(file, 0x5452, struct.pack("i", 1))
                return bool(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ASYNC)
            print(signals(os.openpty()[1]) or not signals(os.pipe()[0]))
        """
        self.assert_stopped(program, abi=4)

    def test_a_closed_file_is_unlocked(self):
        program = """
            def relocks():
                with open("f", "w") as file: fcntl.flock(file, fcntl.LOCK_EX)
                with open("f") as file: return works(fcntl.flock, file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            print(all(relocks() for _ in range(200)))
        """
        self.assert_as_unconfined(program, "True")

    def test_the_holder_of_a_lease_can_still_write(self):
        program = """
            for breaks in lambda: open("f", "w"), lambda: os.truncate("f", 0):
                open("f", "w").close(); held = open("f"); fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
                breaker = threading.Thread(target=breaks); breaker.start()
                signal.sigwait([signal.SIGIO]); open("g", "w").close()
                print(breaker.is_alive(), end=" "); held.close(); breaker.join()
        """
        self.assert_as_unconfined(program, "True True")

    def test_a_full_table_of_descriptors_creates_nothing(self):
        program = """
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
            print(works(os.open, "f", os.O_CREAT | os.O_WRONLY), os.path.exists("f"))
        """
        self.assert_as_unconfined(program, "False False")

    def test_failed_calls_change_nothing(self):
        program = """
            bad = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", -1))]
            pair = socket.socketpair(); libc.syscall(446, -1, 0)
            print(works(pair[0].sendmsg, [b"x"], bad), works(open, "f", "w"))
        """
        self.assert_as_unconfined(program, "False True", abi=4)

    def test_before_linux_5_19_a_restarted_call_is_seldom_repeated(self):
        # A filter that refuses seccomp's WAIT_KILLABLE_RECV, as such a kernel does.
        older = """
            seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
            rows = [(0x20, 0, 0, 0), (0x15, 0, 3, seccomp), (0x20, 0, 0, 24), (0x45, 0, 1, 32),
                    (6, 0, 0, 0x50000 | errno.EINVAL), (6, 0, 0, 0x7fff0000)]
            code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
            libc.prctl(38, 1, 0, 0, 0)
            assert libc.prctl(22, 2, struct.pack("HP", len(rows), ctypes.addressof(code)), 0, 0) == 0
            os.execv(sys.argv[1], sys.argv[1:])
        """
        churn = """
            signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
            print(sum(not works(call, "d") for _ in range(1000) for call in (os.mkdir, os.rmdir)))
            signal.setitimer(signal.ITIMER_REAL, 0)
        """
        older, churn = (
            [sys.executable, "-c", PRELUDE + textwrap.dedent(p)] for p in (older, churn)
        )
        self.variables["HEDGEROW_TEST_LANDLOCK_ABI"] = "1"
        line = [*older, HEDGEROW, "run", "--", *churn]
        failures = subprocess.check_output(line, cwd=self.workspace, env=self.variables)
        self.assertLess(int(failures), 40)

    def test_a_process_that_keeps_forking_ends_with_the_run(self):
        program = """
            deadline = time.time() + 3
            if os.fork(): time.sleep(0.1); print(flush=True); os._exit(0)
            os.close(1); os.close(2)
            while time.time() < deadline:
                if os.fork(): os._exit(0)
                os.setsid()
            with open("outlived", "a") as file: file.write("x")
        """
        self.outputs(program, backends=["landlock"])
        outlived = self.workspace / "outlived"
        while not (outlived.exists() and outlived.read_text()):
            time.sleep(0.1)
        self.assertEqual(outlived.read_text(), "x")
