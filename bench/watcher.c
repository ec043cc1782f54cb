// The least that watching a command's writes can cost. It is a yardstick, and no sandbox.
//
//   watcher [--every-change] COMMAND...
//
// Landlock keeps the command's writes to the current folder, /tmp and /dev. One thread hears of
// each open for writing, reads its path, decides nothing and lets the kernel go on. With
// --every-change it also hears of the other calls that change a file, as a supervisor has to.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static int checked(long result, const char *step) {
  if (result < 0) err(125, "cannot %s", step);
  return (int)result;
}

static void restrict_writes(void) {
  // Every right from WRITE_FILE to REFER, less the two for reading.
  const uint64_t writing = ((LANDLOCK_ACCESS_FS_REFER << 1) - LANDLOCK_ACCESS_FS_WRITE_FILE) &
                           ~(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
  struct landlock_ruleset_attr handled = {.handled_access_fs = writing};
  int ruleset = checked(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0),
                        "create a Landlock ruleset");
  for (const char **folder = (const char *[]){".", "/tmp", "/dev", NULL}; *folder; folder++) {
    struct landlock_path_beneath_attr grant = {
        .allowed_access = writing,
        .parent_fd = checked(open(*folder, O_PATH | O_CLOEXEC), "open a writable folder"),
    };
    checked(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &grant, 0),
            "grant a folder");
  }
  checked(syscall(SYS_landlock_restrict_self, ruleset, 0), "apply Landlock");
}

// Those that the measured programs make.
static const int other_changes[] = {
    SYS_mkdirat, SYS_symlinkat, SYS_unlinkat, SYS_linkat,   SYS_renameat,  SYS_renameat2,
    SYS_fchmod,  SYS_fchmodat,  SYS_fchown,   SYS_fchownat, SYS_utimensat,
#ifdef SYS_mkdir
    SYS_mkdir,   SYS_symlink,   SYS_unlink,   SYS_rmdir,    SYS_link,      SYS_rename,
    SYS_chmod,
#endif
};

static int listen_for_changes(bool hears_of_all) {
  const int others = hears_of_all ? sizeof other_changes / sizeof other_changes[0] : 0;
  const struct sock_filter writing_opens[] = {
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_openat, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET, O_ACCMODE | O_CREAT, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
  };
  const int last = others + sizeof writing_opens / sizeof writing_opens[0];
  struct sock_filter steps[64] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
  };
  for (int at = 1; at <= others; at++) {
    steps[at] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, other_changes[at - 1],
                                             last - at - 1, 0);
  }
  memcpy(steps + 1 + others, writing_opens, sizeof writing_opens);
  struct sock_fprog filter = {.len = last + 1, .filter = steps};
  int listener = checked(
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter),
      "install a seccomp filter");
  // From Linux 6.6, this has the two sides hand one processor back and forth.
  const unsigned long set_flags = SECCOMP_IOW(4, uint64_t), sync_wake_up = 1;
  ioctl(listener, set_flags, sync_wake_up);
  return listener;
}

static void *answer_calls(void *argument) {
  const int listener = *(const int *)argument;
  for (;;) {
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) continue;
    char path[256];
    struct iovec here = {path, sizeof path}, there = {(void *)call.data.args[1], sizeof path};
    process_vm_readv(call.pid, &here, 1, &there, 1, 0);
    struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
  return NULL;
}

int main(int count, char **words) {
  const bool hears_of_all = count > 1 && strcmp(words[1], "--every-change") == 0;
  count -= hears_of_all, words += hears_of_all;
  if (count < 2) errx(125, "usage: watcher [--every-change] COMMAND...");
  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forgo new privileges");
  restrict_writes();
  // The filter covers this process too, which opens nothing more.
  int listener = listen_for_changes(hears_of_all);
  pid_t command = checked(fork(), "start a process");
  if (command == 0) checked(execvp(words[1], words + 1), "execute the command");
  pthread_t thread;
  if (pthread_create(&thread, NULL, answer_calls, &listener) != 0) errx(125, "cannot listen");
  int status;
  checked(waitpid(command, &status, 0), "wait for the command");
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
