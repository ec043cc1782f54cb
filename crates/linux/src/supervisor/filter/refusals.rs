//! The calls that the filter refuses by itself.

use libc::c_long;
use rustix::io::Errno;

use super::table::Test::{HasAny, NoneOf, OneOf};
use super::table::{Table, Test};
use crate::plan::{Limits, Reach, Supervision};

const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const OPEN_TREE_ATTR: c_long = 467;
const FILE_SETATTR: c_long = 469;

impl Table {
    pub(super) fn refuse_bypasses(&mut self, limits: &Limits) {
        // No filter sees what these do. Programs fall back when they seem to be missing.
        let unseen = [
            libc::SYS_io_uring_setup,
            libc::SYS_io_uring_enter,
            libc::SYS_io_uring_register,
            libc::SYS_clone3,
        ];
        self.refuse(Errno::NOSYS, &unseen, &[]);
        self.refuse(
            Errno::NOSYS,
            &[libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl],
            &[],
        );
        self.refuse(Errno::NOSYS, &[SETXATTRAT, REMOVEXATTRAT, FILE_SETATTR], &[]);
        // A user namespace would bring the capabilities to mount, and so to rename any path.
        self.refuse(
            Errno::PERM,
            &[libc::SYS_clone, libc::SYS_unshare],
            &[HasAny(0, libc::CLONE_NEWUSER)],
        );
        self.refuse(Errno::PERM, &[libc::SYS_setns, libc::SYS_open_tree, OPEN_TREE_ATTR], &[]);
        self.refuse(
            Errno::PERM,
            &[libc::SYS_ioctl],
            &[OneOf(1, &[libc::TIOCSTI as i32, libc::TIOCLINUX as i32])],
        );
        // These change a file, or make a folder, through a descriptor that is open for reading.
        const CHANGING_REQUESTS: &[i32] = &[
            0x4008_6602,            // FS_IOC_SETFLAGS
            0x401c_5820,            // FS_IOC_FSSETXATTR
            0x4008_7602,            // FS_IOC_SETVERSION
            0x4008_6604,            // EXT4_IOC_SETVERSION
            0x4080_6685,            // FS_IOC_ENABLE_VERITY
            0x800c_6613_u32 as i32, // FS_IOC_SET_ENCRYPTION_POLICY
            0x5000_9401,            // BTRFS_IOC_SNAP_CREATE
            0x5000_940e,            // BTRFS_IOC_SUBVOL_CREATE
            0x5000_940f,            // BTRFS_IOC_SNAP_DESTROY
            0x5000_9417,            // BTRFS_IOC_SNAP_CREATE_V2
            0x5000_9418,            // BTRFS_IOC_SUBVOL_CREATE_V2
            0x4008_941a,            // BTRFS_IOC_SUBVOL_SETFLAGS
            0x5000_943f,            // BTRFS_IOC_SNAP_DESTROY_V2
        ];
        self.refuse(Errno::OPNOTSUPP, &[libc::SYS_ioctl], &[OneOf(1, CHANGING_REQUESTS)]);
        // The command's process group, and its user, have members outside the run.
        self.refuse(Errno::PERM, &[libc::SYS_setpriority], &[OneOf(0, &[1, 2])]);
        self.refuse(Errno::PERM, &[libc::SYS_ioprio_set], &[OneOf(0, &[2, 3])]);
        if limits.shares_host {
            self.refuse(Errno::NOSYS, &[libc::SYS_mq_open, libc::SYS_mq_unlink], &[]);
        }
    }

    pub(super) fn socket_kinds(&mut self, limits: &Limits, supervision: Supervision) {
        const INTERNET: Test = OneOf(0, &[libc::AF_INET, libc::AF_INET6]);
        const SOCKET: &[c_long] = &[libc::SYS_socket];
        if limits.reach == Reach::Open {
            // WSL starts Windows programs through it.
            return self.refuse(Errno::AFNOSUPPORT, SOCKET, &[OneOf(0, &[libc::AF_VSOCK])]);
        }
        const FAMILIES: &[i32] = &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        self.refuse(
            Errno::AFNOSUPPORT,
            &[libc::SYS_socket, libc::SYS_socketpair],
            &[NoneOf(0, FAMILIES)],
        );
        if limits.reach == Reach::Private {
            return;
        }
        if supervision == Supervision::None {
            self.refuse(Errno::ACCESS, SOCKET, &[INTERNET]);
        }
        const FLAGS: [i32; 3] =
            [libc::SOCK_CLOEXEC, libc::SOCK_NONBLOCK, libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK];
        const STREAM_OR_DATAGRAM: &[i32] = &[
            1,
            1 | FLAGS[0],
            1 | FLAGS[1],
            1 | FLAGS[2],
            2,
            2 | FLAGS[0],
            2 | FLAGS[1],
            2 | FLAGS[2],
        ];
        self.refuse(Errno::SOCKTNOSUPPORT, SOCKET, &[INTERNET, NoneOf(1, STREAM_OR_DATAGRAM)]);
        self.refuse(
            Errno::PROTONOSUPPORT,
            SOCKET,
            &[INTERNET, NoneOf(2, &[0, libc::IPPROTO_TCP, libc::IPPROTO_UDP])],
        );
        self.refuse(
            Errno::PROTONOSUPPORT,
            SOCKET,
            &[OneOf(0, &[libc::AF_NETLINK]), OneOf(2, &[libc::NETLINK_USERSOCK])],
        );
        self.refuse(
            Errno::OPNOTSUPP,
            &[libc::SYS_sendto, libc::SYS_sendmmsg],
            &[HasAny(3, libc::MSG_FASTOPEN)],
        );
        self.refuse(Errno::OPNOTSUPP, &[libc::SYS_sendmsg], &[HasAny(2, libc::MSG_FASTOPEN)]);
        // Joining a multicast group announces it on the network.
        const JOIN: [i32; 2] = [libc::MCAST_JOIN_GROUP, libc::MCAST_JOIN_SOURCE_GROUP];
        const JOIN_V4: &[i32] =
            &[libc::IP_ADD_MEMBERSHIP, libc::IP_ADD_SOURCE_MEMBERSHIP, JOIN[0], JOIN[1]];
        const JOIN_V6: &[i32] = &[libc::IPV6_ADD_MEMBERSHIP, JOIN[0], JOIN[1]];
        self.refuse(
            Errno::NODEV,
            &[libc::SYS_setsockopt],
            &[OneOf(1, &[libc::SOL_IP]), OneOf(2, JOIN_V4)],
        );
        self.refuse(
            Errno::NODEV,
            &[libc::SYS_setsockopt],
            &[OneOf(1, &[libc::SOL_IPV6]), OneOf(2, JOIN_V6)],
        );
    }
}
