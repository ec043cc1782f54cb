"""`--ask`, with the test as both the terminal and the user."""

import os
import pty
import re
import select
import signal
import termios
import time

from world import BACKENDS, HEDGEROW, HOST, Case

FETCH = f"curl -fsS {HOST}/f"
QUESTION = rf"(?s)connect to {HOST}:80.*?Type (\w+) to allow it once, (\w+) to .*? no: "


class Ask(Case):
    def start(self, script, *options):
        command = [HEDGEROW, "run", "--ask", *options, "--", "sh", "-c", script]
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            # A script's `&` starts the tests with it ignored.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.chdir(self.workspace)
            os.execve(HEDGEROW, command, self.variables)
        self.addCleanup(os.close, self.terminal)
        self.screen = ""

    def read(self):
        self.assertTrue(select.select([self.terminal], [], [], 30)[0], self.screen)
        try:
            more = os.read(self.terminal, 4096).decode()
        except OSError:
            more = ""
        self.screen += more
        return more

    def expect(self, pattern):
        while not (found := re.search(pattern, self.screen)):
            self.assertTrue(self.read(), self.screen)
        self.screen = self.screen[found.end() :]
        return found.groups()

    def type(self, text):
        os.write(self.terminal, text.encode())

    def end(self):
        while self.read():
            pass
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def test_once_is_for_one_connection_and_no_is_for_the_run(self):
        for backend in BACKENDS:
            self.start(f"{FETCH}; {FETCH}; {FETCH}", "--backend", backend)
            once, _ = self.expect(QUESTION)
            self.type(f"{once}\r")
            self.expect("served")
            self.expect(QUESTION)
            self.type("\r")
            self.assertEqual(self.end(), 22)
            self.assertNotIn("served", self.screen)
            self.assertIn(f"--allow-host {HOST}:80", self.screen)

    def test_a_client_that_ignores_the_proxy_waits_for_the_answer(self):
        # bash blocks while it connects, and curl does not.
        visit = f"bash -c 'exec 3<>/dev/tcp/{HOST}/80 && echo served'"
        for backend in BACKENDS:
            self.start(f"{FETCH} --noproxy '*'; {visit}; {visit}", "--backend", backend)
            for _ in range(2):
                once, _ = self.expect(QUESTION)
                self.type(f"{once}\r")
                self.expect("served")
            self.expect(QUESTION)
            self.type("\r")
            self.assertEqual(self.end(), 1)
            self.assertIn(f"--allow-host {HOST}:80", self.screen)

    def test_always_is_saved(self):
        self.start(f"{FETCH} && {FETCH}")
        _, always = self.expect(QUESTION)
        self.type(f"{always}\r")
        self.assertEqual(self.end(), 0, self.screen)
        self.assert_served(self.confined(FETCH))

    def test_with_no_terminal_the_answer_is_no(self):
        self.assertIn(f"{HOST}:80", self.confined(FETCH, "--ask").denials)

    def test_guesses_and_old_codes_are_no_answer(self):
        self.start(FETCH)
        previous = None
        for guess in ["y", "yes", "once", "always"] + [None] * 6:
            once, _ = self.expect(QUESTION)
            self.type(f"{guess or previous}\r")
            previous = once
        self.assertEqual(self.end(), 22)
        self.assertIn("too many answers", self.screen)

    def test_what_was_typed_ahead_is_dropped(self):
        self.start(f"read -r line; {FETCH}")
        self.type("go\rno\r")
        once, _ = self.expect(QUESTION)
        self.type(f"{once}\r")
        self.assertEqual(self.end(), 0, self.screen)

    def test_the_command_can_neither_read_nor_repaint_meanwhile(self):
        thief = "setsid cat <&3 >stolen & (while :; do echo repaint; sleep 0.02; done) &"
        for backend in BACKENDS:
            self.start(
                f"exec 3<&0; stty raw -echo; {thief} {FETCH}; stty -a <&3", "--backend", backend
            )
            once, _ = self.expect(QUESTION)
            time.sleep(0.3)
            self.type(once)
            self.assertEqual(self.expect(f"(?s)(.*){once}"), ("",))
            self.type("\r")
            self.assertEqual(self.end(), 0, self.screen)
            self.assertRegex(self.screen, "(?s)served.*-icanon")
            self.assertEqual((self.workspace / "stolen").read_text(), "")

    def test_a_confined_shell_with_job_control_keeps_its_job(self):
        for backend in BACKENDS:
            self.start("exec bash --norc -i", "--backend", backend)
            self.type(f"{FETCH}; echo status $?\r")
            once, _ = self.expect(QUESTION)
            self.type(f"{once}\r")
            self.assertEqual(self.expect(r"status (\d+)"), ("0",))
            self.type("exit 7\r")
            self.assertEqual(self.end(), 7)

    def test_an_open_question_does_not_outlast_the_run(self):
        for options, act, status in [
            ([], lambda: self.type("\x03"), -signal.SIGINT),
            ([], lambda: os.kill(self.pid, signal.SIGTERM), -signal.SIGTERM),
            (["--timeout", "2s"], lambda: None, 124),
        ]:
            self.start(f"stty -echo; {FETCH}; sleep 60", *options)
            self.expect(QUESTION)
            act()
            self.assertEqual(self.end(), status, self.screen)
            self.assertFalse(termios.tcgetattr(self.terminal)[3] & termios.ECHO)
