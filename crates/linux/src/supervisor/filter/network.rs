//! The calls that reach other sockets.

use super::table::Table;
use super::table::Test::{IsSet, OneOf};
use crate::plan::{Limits, Reach};
use crate::supervisor::operation::{Inbox, Message, Operation as Op};

impl Table {
    pub(super) fn sockets(&mut self, limits: &Limits) {
        // An open network can still enclose a run that keeps to the loopback.
        if limits.reach != Reach::Private {
            let internet = &[OneOf(0, &[libc::AF_INET, libc::AF_INET6])];
            self.watch_if(libc::SYS_socket, internet, |a| Op::NewSocket {
                family: a.int(0),
                kind: a.int(1),
                protocol: a.int(2),
            });
        }
        self.watch(libc::SYS_bind, |a| Op::Bind(a.int(0), a.address(1)));
        self.watch(libc::SYS_listen, |a| Op::Listen(a.int(0)));
        self.watch(libc::SYS_connect, |a| Op::Connect(a.int(0), a.address(1)));
        self.watch_if(libc::SYS_sendto, &[IsSet(4)], |a| {
            Op::Send(a.int(0), Message::Plain { data: a.span(1), address: a.address(4) }, a.int(3))
        });
        self.watch(libc::SYS_sendmsg, |a| Op::Send(a.int(0), Message::Header(a.0[1]), a.int(2)));
        self.watch(libc::SYS_sendmmsg, |a| {
            Op::Send(a.int(0), Message::Batch { first: a.0[1], count: a.unsigned(2) }, a.int(3))
        });
        // Resolvers pass no flags, unlike most programs that receive much in these ways.
        if limits.connects_directly() {
            self.watch_if(libc::SYS_recvfrom, &[IsSet(4), OneOf(3, &[0])], |a| {
                let inbox = Inbox::Plain { data: a.span(1), sender: a.0[4], sender_length: a.0[5] };
                Op::Receive(a.int(0), inbox)
            });
            self.watch_if(libc::SYS_recvmsg, &[OneOf(2, &[0])], |a| {
                Op::Receive(a.int(0), Inbox::Header(a.0[1]))
            });
        }
    }
}
