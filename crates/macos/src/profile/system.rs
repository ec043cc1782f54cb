//! What ordinary programs need of the system, each with its reason.
//!
//! Nothing here may start a process outside the sandbox or act for the command on files.
//! So there is no Launch Services, Apple events, launchd job, pasteboard or preferences daemon.

use std::path::PathBuf;

use crate::sbpl::Effect::{Allow, Deny};
use crate::sbpl::Filter::{self, All, Symbol, Text};
use crate::sbpl::Profile;

/// Mach services, each after its reason.
pub(super) type Services = &'static [(&'static str, &'static str)];

const SERVICES: Services = &[
    ("Names of users and groups: getpwuid.", "com.apple.system.opendirectoryd.libinfo"),
    ("Membership of groups: id, access lists.", "com.apple.system.opendirectoryd.membership"),
    ("Where the user's temp and cache folders are: confstr.", "com.apple.bsd.dirhelper"),
    ("Logging: os_log.", "com.apple.logd"),
    ("Logging: syslog.", "com.apple.system.logger"),
    ("Changes of time zone and accounts, for libc.", "com.apple.system.notification_center"),
    ("Keeping the machine awake during a build.", "com.apple.PowerManagement.control"),
    ("File watchers of dev servers and test runners.", "com.apple.FSEvents"),
    ("Proxy settings, without which some clients abort.", "com.apple.SystemConfiguration.configd"),
];

const SYSCTL_PREFIXES: &[&str] = &[
    "hw.",
    "kern.max",
    "kern.os",
    "kern.proc.",
    // Python's process pools ask how many semaphores there may be.
    "kern.sysv.",
    "kern.tcsm_",
    "machdep.",
    "net.routetable.",
    "sysctl.",
];

const SYSCTLS: &[&str] = &[
    "kern.argmax",
    "kern.bootargs",
    "kern.boottime",
    "kern.hostname",
    "kern.ipc.somaxconn",
    "kern.ngroups",
    "kern.secure_kernel",
    "kern.usrstack64",
    "kern.version",
    "security.mac.lockdown_mode_state",
    "vm.loadavg",
    "vm.swapusage",
];

const GPU_DRIVERS: &[&str] =
    &["AGXDeviceUserClient", "AGXSharedUserClient", "IOAccelerator", "IOSurfaceRootUserClient"];

pub(super) fn add(profile: &mut Profile, gpu: bool) {
    let own_processes = || [Symbol("target", "same-sandbox")];
    profile
        .because("Children inherit this profile, and reach only each other.")
        .always(Allow, "process-exec process-fork")
        .when(Allow, "signal mach-priv-task-port", own_processes())
        .because("The default rule misses these, and they show other processes' environments.")
        .always(Deny, "process-info* process-info-pidinfo")
        .when(Allow, "process-info* process-info-pidinfo", own_processes())
        .because("These would have launchd, an application or a daemon act for the command.")
        .always(Deny, "job-creation lsopen appleevent-send user-preference-write")
        .because("Facts about the machine and the system.")
        .when(Allow, "sysctl-read", texts("sysctl-name-prefix", SYSCTL_PREFIXES))
        .when(Allow, "sysctl-read", texts("sysctl-name", SYSCTLS))
        .when(Deny, "sysctl-read", [Text("sysctl-name-prefix", "kern.procargs")])
        .because("Node and Java ask about the processor by writing these.")
        .when(
            Allow,
            "sysctl-write",
            texts("sysctl-name", &["kern.tcsm_enable", "kern.grade_cputype"]),
        )
        .because("Semaphores and shared memory: Python's multiprocessing, PostgreSQL.")
        .always(Allow, "ipc-posix-sem ipc-posix-shm ipc-sysv-sem ipc-sysv-shm")
        .because("Preferences, which are read from their files and so obey the path rules.")
        .always(Allow, "user-preference-read")
        .because("Sleep notices and hardware facts, which language runtimes ask for.")
        .when(Allow, "iokit-open", [Text("iokit-registry-entry-class", "RootDomainUserClient")])
        .always(Allow, "iokit-get-properties")
        .because("The default rule misses services inside bundles, which have their own rights.")
        .when(Deny, "mach-lookup", [Text("xpc-service-name-prefix", "")]);
    add_services(profile, SERVICES);
    if gpu {
        profile
            .because("Metal: its drivers and its shader compiler.")
            .when(Allow, "iokit-open", texts("iokit-user-client-class", GPU_DRIVERS))
            .when(Allow, "mach-lookup", [Text("xpc-service-name", "com.apple.MTLCompilerService")]);
    }
}

pub(super) fn add_services(profile: &mut Profile, services: Services) {
    for (reason, name) in services {
        profile.because(reason).when(Allow, "mach-lookup", [Text("global-name", name)]);
    }
}

/// Devices and terminals. `outputs` are what the command inherits open for writing.
pub(super) fn add_devices(profile: &mut Profile, outputs: &[PathBuf]) {
    const USING: &str = "file-read-data file-write-data file-ioctl";
    const HARMLESS: &[&str] =
        &["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/dtracehelper"];
    let terminals = || Text("regex", "^/dev/ttys[0-9]+$");
    let own_terminals = || [All(vec![terminals(), Text("extension", "com.apple.sandbox.pty")])];
    let inherited = |filter: fn(PathBuf) -> Filter| outputs.iter().cloned().map(filter);
    profile
        .because("Other terminals, packet capture and raw disks are not files to read.")
        .when(Deny, "file-read-data", [Text("regex", "^/dev/(tty.|cu[.]|console|bpf|r?disk)")])
        .because("Devices that keep nothing.")
        .when(Allow, USING, texts("literal", HARMLESS))
        .because("Inherited streams, opened again by name: /dev/stdout, `>(…)`, `$(tty)`.")
        .when(Allow, "file-write-data", [Text("regex", "^/dev/fd/[0-9]+$")])
        .when(Allow, "file-write-data", inherited(Filter::Literal))
        .when(
            Allow,
            "file-read-data",
            inherited(|path| All(vec![Text("regex", "^/dev/tty"), Filter::Literal(path)])),
        )
        .because("The caller's terminal, and those that the command makes.")
        .always(Allow, "pseudo-tty")
        .when(Allow, USING, texts("literal", &["/dev/tty", "/dev/ptmx"]))
        .when(Allow, "file-read-data file-write*", own_terminals())
        .when(Allow, "file-ioctl", [terminals()])
        .because("FIONBIO, FIOASYNC and FIONREAD, which fcntl and event loops use on any file.")
        .when(
            Allow,
            "file-ioctl",
            ["2147772030", "2147772029", "1074030207"].map(|code| Symbol("ioctl-command", code)),
        )
        .because("TIOCSTI would type into the caller's shell. macOS 14 lacks the symbol.")
        .when(Deny, "file-ioctl", [Symbol("ioctl-command", "2147578994")]);
}

fn texts(kind: &'static str, values: &[&'static str]) -> impl Iterator<Item = Filter> {
    values.iter().map(move |value| Text(kind, value))
}
