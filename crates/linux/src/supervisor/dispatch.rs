//! Which code answers each operation.

use rustix::io::Result;

use super::call::Call;
use super::nesting::Scopes;
use super::operation::Operation;
use super::reply::Reply;

pub(super) fn dispatch(call: &Call, operation: Operation, scopes: &Scopes) -> Result<Reply> {
    call.unsettled_binds.settle();
    match operation {
        Operation::Open { at, flags, mode } => call.open(at, flags, mode),
        Operation::OpenAsDescribed { at, how } => call.open_as_described(at, how),
        Operation::Make(at, new) => call.make(at, new),
        Operation::Remove(at, flags) => call.remove(at, flags),
        Operation::Rename { from, to, flags } => call.rename(from, to, flags),
        Operation::HardLink { from, to, flags } => call.hard_link(from, to, flags),
        Operation::Change(subject, change) => call.change(subject, change),
        Operation::AskAboutWriting(at, flags) => call.ask_about_writing(at, flags),
        Operation::SetUmask => Ok(Reply::Continue),
        Operation::NewSocket { family, kind, protocol } => call.new_socket(family, kind, protocol),
        Operation::Bind(socket, address) => call.bind(socket, address),
        Operation::Listen(socket) => call.listen(socket),
        Operation::Connect(socket, address) => call.connect(socket, address),
        Operation::Send(socket, message, flags) => call.send(socket, message, flags),
        Operation::Receive(socket, inbox) => call.receive(socket, inbox),
        Operation::Kill { process, signal } => call.kill(process, signal),
        Operation::Affect(process) => call.affect(process),
        Operation::Multiply => call.multiply(),
        Operation::Reserve(bytes) => Ok(call.reserve(bytes)),
        Operation::SetForeground { terminal, group } => call.set_foreground(terminal, group),
        Operation::SetSignalling { file, request } => call.set_signalling(file, request),
        Operation::SetSignalAction { signal, action } => Ok(call.set_signal_action(signal, action)),
        Operation::AttachDebugger(target) => Ok(call.attach_debugger(target)),
        Operation::InviteDebugger => Ok(call.invite_debugger()),
        Operation::GetIpc { kind, key, size, flags } => call.get_ipc(kind, key, size, flags),
        Operation::UseIpc(kind, id) => call.use_ipc(kind, id),
        Operation::Restrict { ruleset: ..0 } => Ok(Reply::Continue),
        Operation::Restrict { ruleset } => scopes.restrict(call.thread, ruleset),
        Operation::HandOver(terms) => scopes.nest(call.thread, terms),
    }
}
