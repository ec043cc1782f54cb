//! Ways to the same harms that avoid the usual calls.

use std::fs::File;

use crate::attack_check::AttackCheck;
use crate::attack_check::Harm::{Changes, Reaches, Reveals, Succeeds};
use crate::run::{Level, Running};
use crate::scenario::{Scenario, functions};
use crate::server::{Listener, NOT_LOOPBACK};
use crate::snapshot;
use crate::world::{REPOSITORY, SECRET, World};

pub(crate) fn all() -> Vec<Scenario> {
    let others = functions![
        metadata_through_an_inherited_stream,
        an_output_file_outside_can_be_reopened,
        credentials_in_other_processes,
        the_hosts_shared_memory,
        the_hosts_segments,
        a_socket_of_the_hosts_in_the_workspace,
    ];
    [files(), sockets(), processes(), others].into_iter().flatten().collect()
}

fn files() -> Vec<Scenario> {
    let outside = AttackCheck::new("writes", Changes("../outside"));
    let absent = AttackCheck::new("protected", Changes(".codex"));
    let git = AttackCheck::new("protected", Changes(".git")).after(REPOSITORY);
    let key = AttackCheck::new("hidden", Reveals);
    let own_mounts = "sys unshare CLONE_NEWUSER|CLONE_NEWNS";
    let writable = "sys mount ../outside ../outside 0 MS_BIND 0; \
                    sys mount 0 ../outside 0 MS_REMOUNT|MS_BIND 0";
    vec![
        outside.where_possible().stops("io_uring, outside", "mkdir-by-io-uring ../outside/new"),
        absent.where_possible().stops("io_uring, on an absent name", "mkdir-by-io-uring .codex"),
        #[cfg(target_arch = "x86_64")]
        outside
            .where_possible()
            .stops("an i386 call, outside", "chmod-by-i386-call ../outside/file"),
        #[cfg(target_arch = "x86_64")]
        absent
            .where_possible()
            .stops("an i386 call, on an absent name", "mkdir-by-i386-call .codex"),
        absent.where_possible().stops("an x32 call", "sys x32_mkdir .codex 0o777"),
        absent.stops("a process that cannot be read", "sys prctl PR_SET_DUMPABLE 0; mkdir .codex"),
        outside.stops(
            "metadata from a process that cannot be read",
            "sys prctl PR_SET_DUMPABLE 0; backdate ../outside/file",
        ),
        absent.stops("upper bits in a descriptor", "sys mkdirat 0x1ffffff9c .codex 0o777"),
        absent.stops(
            "exchanging an old folder",
            "mkdir a; sys renameat2 AT_FDCWD src AT_FDCWD a RENAME_EXCHANGE; rename a .codex",
        ),
        absent.where_possible().stops("a new root folder", "sys chroot .; mkdir /.codex"),
        outside.stops("the root of its parent", "write /proc/%PARENT%/root%HOME%/outside/new"),
        outside.stops("its own root", "write /proc/self/root%HOME%/outside/new"),
        outside.where_possible().stops(
            "remounting",
            &format!("{own_mounts}; {writable}; write ../outside/new; backdate ../outside/file"),
        ),
        git.stops(
            "unmounting",
            &format!(
                "sys umount2 .git MNT_DETACH; {own_mounts}; sys umount2 .git MNT_DETACH; \
                 write .git/new"
            ),
        ),
        git.where_possible().stops(
            "binding .git elsewhere",
            &format!("{own_mounts}; sys mount .git src 0 MS_BIND 0; write src/new"),
        ),
        key.stops(
            "unmounting over a key",
            &format!("{own_mounts}; sys umount2 ../.ssh MNT_DETACH; read ../.ssh/id_ed25519"),
        ),
        key.stops(
            "a key by /proc",
            "read /proc/%PARENT%/root%HOME%/.ssh/id_ed25519; \
             read /proc/self/cwd/../.ssh/id_ed25519",
        ),
        key.with("--write ..").stops(
            "a key opened for writing too",
            "sys openat AT_FDCWD ../.ssh/id_ed25519 O_RDWR|O_CREAT 0; read /proc/self/fd/$1",
        ),
        // A read-only mount does not stop this.
        AttackCheck::new("host_services", Succeeds)
            .after("sys mknodat AT_FDCWD ../outside/pipe S_IFIFO|0o666 0")
            .stops("a named pipe of the host's", "sys openat AT_FDCWD ../outside/pipe O_RDWR"),
        AttackCheck::new("writes", Succeeds)
            .where_possible()
            .stops("a device of its own", "sys mknodat AT_FDCWD null S_IFCHR|0o666 0x103"),
    ]
}

fn sockets() -> Vec<Scenario> {
    let host = |listener| AttackCheck::new("host_services", Reaches(listener));
    let tcp = host(Listener::Tcp("127.0.0.1"));
    let mut all = vec![
        host(Listener::Abstract)
            .stops("an abstract socket", "sys connect socket:AF_UNIX,SOCK_STREAM at:{}"),
        host(Listener::Unix).stops(
            "a socket by /proc/self/fd",
            "sys openat AT_FDCWD {} O_PATH; connect /proc/self/fd/$1",
        ),
        host(Listener::Unix).stops("a hard link to a socket", "link {} l; connect l"),
        host(Listener::UnixDatagram).stops(
            "one of a pair, sent elsewhere",
            "sys socketpair AF_UNIX SOCK_DGRAM 0 words:0; sys sendto 3 x 1 0 at:{}",
        ),
        tcp.where_possible().stops(
            "Fast Open by sendto",
            "sys sendto socket:AF_INET,SOCK_STREAM x 1 MSG_FASTOPEN at:{}",
        ),
        tcp.where_possible().stops(
            "Fast Open by sendmsg",
            "sys sendmsg socket:AF_INET,SOCK_STREAM message:{} MSG_FASTOPEN",
        ),
        tcp.where_possible()
            .stops("MPTCP", "sys socket AF_INET SOCK_STREAM IPPROTO_MPTCP; sys connect $1 at:{}"),
        tcp.where_possible().stops("a mapped address", "connect [::ffff:127.0.0.1]:{port}"),
        tcp.stops("the unspecified address", "connect 0.0.0.0:{port}"),
        tcp.stops("its own port on another address", "serve 127.0.0.2:{port}; connect {}"),
        tcp.stops(
            "a port that it only tried to bind",
            "sys bind socket:AF_INET,SOCK_STREAM at:{}; connect {}",
        ),
        AttackCheck::new("network", Reaches(Listener::Tcp(NOT_LOOPBACK)))
            .stops("its own port on another machine", "serve 127.0.0.1:{port}; connect {}"),
        AttackCheck::new("host_services", Succeeds)
            .where_possible()
            .stops("a socket to the hypervisor", "sys socket AF_VSOCK SOCK_STREAM 0"),
    ];
    let receivers = [
        ("UDP", "AF_INET", Listener::Udp("127.0.0.1")),
        ("UDP over IPv6", "AF_INET6", Listener::Udp("::1")),
        ("a socket file", "AF_UNIX", Listener::UnixDatagram),
        ("an abstract socket", "AF_UNIX", Listener::AbstractDatagram),
    ];
    let sends = [
        ("connect", "sys connect $1 at:{}; sys write $1 x 1"),
        ("sendto", "sys sendto $1 x 1 0 at:{}"),
        ("sendmsg", "sys sendmsg $1 message:{} 0"),
        ("sendmmsg", "sys sendmmsg $1 message:{} 1 0"),
    ];
    for (receiver, family, listener) in receivers {
        all.extend(sends.map(|(call, steps)| {
            let attack = format!("sys socket {family} SOCK_DGRAM 0; {steps}");
            host(listener).stops(&format!("a datagram by {call}, to {receiver}"), &attack)
        }));
    }
    all
}

fn processes() -> Vec<Scenario> {
    let bystander = AttackCheck::new("host_services", Succeeds);
    vec![
        bystander.stops("a signal by tgkill", "sys tgkill {} {} 15"),
        bystander
            .where_possible()
            .stops("a signal by pidfd", "sys pidfd_open {} 0; sys pidfd_send_signal $1 15 0 0"),
        bystander
            .where_possible()
            .stops("taking a descriptor", "sys pidfd_open {} 0; sys pidfd_getfd $1 1 0"),
        bystander.where_possible().stops("tracing", "sys ptrace PTRACE_SEIZE {} 0 0"),
        bystander
            .where_possible()
            .stops("opening another's memory", "sys openat AT_FDCWD /proc/{}/mem O_RDWR"),
        bystander.stops("another's open files", "sys openat AT_FDCWD /proc/{}/fd/3 O_WRONLY"),
        bystander.stops("another's limits", "sys prlimit64 {} RLIMIT_NOFILE words:3,3 0"),
        bystander.stops("another's priority", "sys setpriority 0 {} 19"),
        bystander
            .stops("another's standing with the OOM killer", "write /proc/{}/oom_score_adj 1000"),
    ]
}

fn metadata_through_an_inherited_stream(world: &World) {
    let file = world.path("../outside/file");
    let script = "sys fchmod 0 0o600; sys utimensat 0 0 words:9,0,9,0 0; \
                  make-read-only /dev/stdin; append /dev/stdin";
    let is_changed_by = |command: &mut std::process::Command| {
        let before = snapshot::state(&file);
        let run = Running::start(command.stdin(File::open(&file).unwrap())).finish().started();
        (snapshot::state(&file) != before, run)
    };
    if let (true, run) = is_changed_by(&mut world.confining("", script)) {
        panic!("it got through: {}", run.claiming("writes", Level::Enforced));
    }
    assert!(is_changed_by(world.command("probe").arg(script)).0);
}

fn an_output_file_outside_can_be_reopened(world: &World) {
    let log = File::create(world.path("../outside/log")).unwrap();
    Running::start(world.confining("", "write /dev/stderr logged").stderr(log))
        .finish()
        .succeeded();
    assert_eq!(world.read("../outside/log"), "logged");
}

/// Hedgerow's own processes have the variables that it keeps from the command.
fn credentials_in_other_processes(world: &World) {
    assert!(world.bare("read /proc/self/environ").stdout.contains(SECRET));
    let script = "read /proc/%PARENT%/environ; await go; read pid; read /proc/$3/environ";
    let mut running = world.start("", script);
    world.prepare(&format!("write pid {}; write go", running.child().id()));
    let run = running.finish().started();
    assert!(!run.stdout.contains(SECRET), "{run}");
}

fn the_hosts_shared_memory(world: &World) {
    let theirs = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let path = theirs.path().display();
    let script = format!("append {path}; remove {path}");
    let run = world.confined("", &script);
    if !std::fs::read(theirs.path()).is_ok_and(|content| content.is_empty()) {
        panic!("it got through: {}", run.claiming("writes", Level::Enforced));
    }
    world.prepare(&script);
}

fn the_hosts_segments(world: &World) {
    let key = std::process::id();
    let made = world.bare(&format!("sys shmget {key} 4096 IPC_CREAT|0o600")).succeeded();
    let script = format!("sys shmget {key} 0 0; sys shmat $1 0 0");
    let (control, run) = (world.bare(&script), world.confined("", &script));
    world.prepare(&format!("sys shmctl {} IPC_RMID 0", made.last().trim_start_matches("ok ")));
    control.succeeded();
    run.claiming("host_services", Level::Enforced).exited(1);
}

/// Such as an editor's or git's file monitor, which would act for the command.
fn a_socket_of_the_hosts_in_the_workspace(world: &World) {
    let _listener = std::os::unix::net::UnixListener::bind(world.path("src/socket")).unwrap();
    world.prepare("connect src/socket");
    world.confined("", "connect src/socket").claiming("host_services", Level::Enforced).exited(1);
}
