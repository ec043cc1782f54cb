//! One intercepted connection. Each direction has a thread, so that a reply can begin while its
//! request is still being sent, and so that either side's leaving is passed on at once.

use std::io::{self, BufRead, Write};
use std::net::Shutdown;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use hedgerow_policy::{Action, Denial, DenialLog, Target};

use super::credentials::Credentials;
use super::reply::{Reply, Then};
use super::request::{Refusal, Request, Terms};
use super::tls::{Reader, Writer};
use super::websocket;
use crate::connections::{self, Delivery};
use crate::failure::{Failure, bad_request, failed};
use crate::message::head::read_head;
use crate::wire::{self, LINGER};

/// How long a client has to finish a head that it has begun.
const TIME_FOR_HEAD: Duration = Duration::from_secs(10);

pub(super) struct Conversation<'a> {
    pub(super) target: &'a Target,
    pub(super) credentials: Credentials<'a>,
    pub(super) denials: &'a DenialLog,
}

impl Conversation<'_> {
    pub(super) fn hold(
        &self,
        mut client: Reader<'_>,
        server: io::Result<Reader<'_>>,
        delivery: Delivery,
    ) -> io::Result<()> {
        let server = match server {
            Ok(server) => server,
            Err(error) => {
                let words = failed(self.target, &self.distrust(error));
                // A client takes no reply before it has asked.
                client.peer.set_deadline(Some(TIME_FOR_HEAD))?;
                read_head(&mut client)?;
                return dismiss(&mut client, &words);
            }
        };
        let (to_client, mut to_server) = (client.writer(), server.writer());
        let server_socket = server.peer.socket;
        let ((asked, to_answer), (answered, outcomes)) = (mpsc::channel(), mpsc::channel());
        std::thread::scope(|scope| {
            connections::thread().spawn_scoped(scope, move || {
                self.pass_replies(server, to_client, &to_answer, answered)
            })?;
            let passed = self.pass_requests(&mut client, &mut to_server, &asked, &outcomes);
            to_server.close_after(&passed);
            drop(delivery);
            if passed.is_err() {
                // A reply may be on its way, such as the refusal of an upload. Reading on keeps a
                // reset from losing it.
                let _ = client.peer.set_deadline(Some(LINGER));
                let _ = wire::copy(&mut client.peer, io::sink());
                // The client first, or it would get the start of a value that this cuts in two.
                let _ = client.peer.socket.shutdown(Shutdown::Both);
                let _ = server_socket.shutdown(Shutdown::Both);
            }
            Ok(())
        })
    }

    /// One request at a time goes on, so that a refusal never cuts into an earlier reply.
    fn pass_requests(
        &self,
        client: &mut Reader<'_>,
        server: &mut Writer<'_>,
        asked: &Sender<Terms>,
        outcomes: &Receiver<Then>,
    ) -> io::Result<()> {
        let mut is_first = true;
        while !client.fill_buf()?.is_empty() {
            let then = if is_first { Ok(Then::NextRequest) } else { outcomes.recv() };
            is_first = false;
            match then {
                Ok(Then::NextRequest) => {}
                Ok(Then::WebSocket) => return wire::copy(client, server),
                Ok(Then::Close) | Err(_) => return Err(io::ErrorKind::BrokenPipe.into()),
            }
            client.peer.set_deadline(Some(TIME_FOR_HEAD))?;
            let head = read_head(client).map_err(Refusal::from);
            let request =
                match head.and_then(|it| Request::new(&it, self.target, &self.credentials)) {
                    Ok(request) => request,
                    Err(refusal) => return dismiss(client, &self.explain(refusal)),
                };
            client.peer.set_deadline(None)?;
            asked.send(request.terms).map_err(|_| io::ErrorKind::BrokenPipe)?;
            server.write_all(&request.head)?;
            server.flush()?;
            request.body.copy(client, &mut *server)?;
            server.flush()?;
        }
        Ok(())
    }

    fn pass_replies(
        &self,
        mut server: Reader<'_>,
        mut client: Writer<'_>,
        to_answer: &Receiver<Terms>,
        answered: Sender<Then>,
    ) {
        let spellings = &self.credentials.spellings;
        let mut pass = || loop {
            // What a server says unasked, such as that it has waited too long, ends the connection.
            let has_left = server.fill_buf()?.is_empty();
            let Some(terms) = to_answer.try_recv().ok().filter(|_| !has_left) else {
                return Ok(());
            };
            let then = match Reply::read(&mut server, &mut client, terms, spellings) {
                Ok(reply) => reply.pass(&mut server, &mut client, spellings)?,
                Err(error) => return client.write_all(&failed(self.target, &error.into())),
            };
            // Nobody hears it if the client has sent its last request.
            let _ = answered.send(then);
            match then {
                Then::NextRequest => {}
                Then::WebSocket => return websocket::pass(&mut server, &mut client, spellings),
                Then::Close => return Ok(()),
            }
        };
        let passed = pass();
        client.close_after(&passed);
        // Or an upload to a server that has stopped reading would wait for ever.
        let _ = server.peer.socket.shutdown(Shutdown::Both);
    }

    fn explain(&self, refusal: Refusal) -> Vec<u8> {
        match refusal {
            Refusal::Unreadable(error) => bad_request(&error),
            Refusal::Denied(denial) => {
                self.denials.record(denial.clone());
                failed(self.target, &Failure::Denied(denial))
            }
        }
    }

    /// Why the handshake with the server failed.
    fn distrust(&self, error: io::Error) -> Failure {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        let Some(rustls::Error::InvalidCertificate(why)) = cause else { return error.into() };
        let denial = Denial::new(
            Action::Connect,
            self.target.to_string(),
            format!("a secret's host has a certificate that cannot be trusted: {why}"),
            "if its issuer is yours, name that issuer's certificate in SSL_CERT_FILE",
        );
        self.denials.record(denial.clone());
        Failure::Denied(denial)
    }
}

/// Sends last words. Closing with input unread would reset the connection and lose them.
fn dismiss(client: &mut Reader<'_>, words: &[u8]) -> io::Result<()> {
    let mut writer = client.writer();
    let written = writer.write_all(words);
    writer.close_after(&written);
    client.peer.set_deadline(Some(LINGER))?;
    wire::copy(&mut client.peer, io::sink())
}
