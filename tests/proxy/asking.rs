//! The callback for unlisted hosts.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use hedgerow_policy::{Answer, Network};

use crate::fixture::*;

fn asking(network: &Network) -> (Run, Receiver<String>, Sender<Answer>) {
    let ((tell, questions), (answers, hear)) = (channel(), channel());
    let hear = Mutex::new(hear);
    let ask = move |host: &str, port: u16| {
        tell.send(format!("{host}:{port}")).unwrap();
        hear.lock().unwrap().recv_timeout(PATIENCE).unwrap()
    };
    (Run::new(network, &[], Some(Arc::new(ask))), questions, answers)
}

#[test]
fn once_asks_again_and_always_does_not() {
    isolated(|| {
        let port = Server::saying(OK).port;
        let (run, questions, answers) = asking(&Network::default());
        for answer in [Answer::Once, Answer::No, Answer::Always] {
            answers.send(answer).unwrap();
            let served = run.reply_to(get("localhost", port)).ends_with("served");
            assert_eq!(served, answer != Answer::No);
            assert_eq!(questions.try_recv(), Ok(format!("localhost:{port}")));
        }
        assert!(run.reply_to(get("localhost", port)).ends_with("served"));
        assert!(questions.try_recv().is_err());
        assert_eq!(run.denials()[0].count, 1);
    });
}

#[test]
fn a_question_holds_its_connection_and_no_listed_one() {
    isolated(|| {
        let (listed, unlisted) = (Server::saying(OK), Server::saying(OK));
        let (run, questions, answers) = asking(&allowing(&[&format!("localhost:{}", listed.port)]));
        let held = [(); 3].map(|()| run.client(connect("localhost", unlisted.port)));
        questions.recv_timeout(PATIENCE).unwrap();
        assert!(run.reply_to(get("localhost", listed.port)).ends_with("served"));
        unlisted.assert_unvisited();
        answers.send(Answer::Always).unwrap();
        assert!(held.into_iter().all(|client| finish(client).ends_with("served")));
        assert!(questions.try_recv().is_err());
    });
}

#[test]
fn a_yes_opens_neither_a_denied_host_nor_an_address_behind_a_name() {
    isolated(|| {
        let server = Server::saying(OK);
        let deny = vec!["127.0.0.2".parse().unwrap()];
        let (run, questions, answers) = asking(&Network { deny, ..Network::default() });
        answers.send(Answer::Always).unwrap();
        assert_eq!(status(&run.reply_to(get("127.0.0.2", server.port))), "403");
        assert!(questions.try_recv().is_err());
        assert_eq!(status(&run.reply_to(get("app.localhost", server.port))), "403");
        assert!(questions.try_recv().is_ok());
        server.assert_unvisited();
    });
}
