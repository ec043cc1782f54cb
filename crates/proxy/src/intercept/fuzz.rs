//! Mutated messages, cut into pieces anywhere. Set `PROPTEST_CASES` for a longer search.

use std::io::{BufReader, Read, Write};

use flate2::Compression;
use hedgerow_policy::{Secret, Target};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::credentials::{Credential, Credentials};
use super::reply::Reply;
use super::request::{Request, Terms};
use super::scrub::{Scrubber, Spellings};
use super::websocket;
use crate::message::fuzz::mutations_of;
use crate::message::head::read_head;

const VALUE: &str = "made-up-value";

fn secret() -> Secret {
    let mut secret = Secret::new("TOKEN", VALUE, vec!["a.example".parse().unwrap()]).unwrap();
    secret.allow = Some(vec!["* /mine/**".parse().unwrap()]);
    secret
}

fn spellings() -> Spellings {
    Spellings::of([VALUE].into_iter()).unwrap()
}

fn holds_value(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(VALUE)
}

fn requests() -> Vec<Vec<u8>> {
    let requests = [
        "GET /mine/a?@ HTTP/1.1\r\nHost: a.example\r\nAuthorization: Bearer @\r\nX: @\r\n\r\n",
        "PUT /mine/../b HTTP/1.1\r\nX-Api-Key: @\r\nContent-Length: 40\r\n\r\n@",
        "PUT /mine/ HTTP/1.1\r\nX-Api-Key: @\r\nTransfer-Encoding: chunked\r\n\r\n28\r\n@\r\n0\r\n\r\n",
    ];
    requests.map(|text| text.replace('@', &secret().placeholder).into_bytes()).into()
}

fn replies() -> Vec<Vec<u8>> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(format!("{VALUE} and {VALUE}").as_bytes()).unwrap();
    let packed = packer.finish().unwrap();
    vec![
        b"HTTP/1.1 302 made-up-value\r\nLocation: /made-up-value\r\nContent-Length: 13\r\n\r\nmade-up-value".into(),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nmade-\r\n8\r\nup-value\r\n0\r\nT: made-up-value\r\n\r\n".into(),
        b"HTTP/1.1 103 Hints\r\nLink: made-up-value\r\n\r\nHTTP/1.0 200 OK\r\n\r\nmade-up-value".into(),
        [&b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"[..], &packed].concat(),
    ]
}

fn frames() -> Vec<Vec<u8>> {
    vec![b"\x01\x05made-\x89\x00\x80\x08up-value".into(), b"\x82\x7e\x00\x0dmade-up-value".into()]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_value_goes_only_into_the_authentication_of_allowed_requests(
        inputs in prop::collection::vec(mutations_of(requests()), 10)
    ) {
        let (target, all) = (Target::parse("a.example", 443).unwrap(), [Credential::new(secret())]);
        let credentials = Credentials::for_target(&all, &target).unwrap();
        for head in inputs.iter().filter_map(|input| read_head(&mut &input[..]).ok()) {
            let Ok(request) = Request::new(&head, &target, &credentials) else { continue };
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut sent = httparse::Request::new(&mut headers);
            prop_assert_eq!(sent.parse(&request.head), Ok(httparse::Status::Complete(request.head.len())));
            let path = sent.path.unwrap();
            prop_assert!(!path.contains(VALUE));
            for header in sent.headers.iter().filter(|header| holds_value(header.value)) {
                let name = header.name.to_ascii_lowercase();
                prop_assert!(name.ends_with("authorization") || name.ends_with("key"));
                prop_assert!(path.starts_with("/mine") && !path.contains("/../"), "{path}");
            }
        }
    }

    #[test]
    fn no_reply_brings_a_value_back(
        inputs in prop::collection::vec(mutations_of(replies()), 10),
        piece in 1..40usize,
        unpacks_gzip: bool,
    ) {
        let spellings = spellings();
        // Without chunks, so that a value cannot hide between two.
        let terms = Terms { unpacks_gzip, is_last: true, ..Terms::default() };
        for input in inputs {
            let (mut server, mut client) = (BufReader::with_capacity(piece, &input[..]), Vec::new());
            let _ = Reply::read(&mut server, &mut client, terms, &spellings)
                .and_then(|reply| reply.pass(&mut server, &mut client, &spellings));
            prop_assert!(!holds_value(&client));
            let mut body = &client[..];
            if read_head(&mut body).is_ok_and(|head| head.ends_with(b"\nContent-Encoding: gzip\r\n\r\n")) {
                let mut unpacked = Vec::new();
                let _ = flate2::read::GzDecoder::new(body).read_to_end(&mut unpacked);
                prop_assert!(!holds_value(&unpacked));
            }
        }
    }

    #[test]
    fn no_frames_bring_a_value_back(inputs in prop::collection::vec(mutations_of(frames()), 10)) {
        let spellings = spellings();
        for input in inputs {
            let (mut once, mut twice) = (Vec::new(), Vec::new());
            let _ = websocket::pass(&input[..], &mut once, &spellings);
            prop_assert!(!holds_value(&once));
            websocket::pass(&once[..], &mut twice, &spellings).unwrap();
            prop_assert_eq!(once, twice);
        }
    }

    #[test]
    fn a_stream_is_blanked_as_if_it_had_come_whole(
        text in "(abababab|abababab-long|ab|a|-long| |\n){0,12}",
        piece in 1..20usize,
    ) {
        let spellings = Spellings::of(["abababab", "abababab-long"].into_iter()).unwrap();
        let (mut whole, mut streamed) = (text.clone().into_bytes(), Vec::new());
        spellings.blank(&mut whole);
        let mut scrubber = Scrubber::new(&spellings, &mut streamed);
        text.as_bytes().chunks(piece).for_each(|piece| scrubber.write_all(piece).unwrap());
        scrubber.finish().unwrap();
        prop_assert_eq!(streamed, whole);
    }
}

#[test]
fn what_is_kept_back_does_not_tell_a_good_guess_from_a_bad_one() {
    let spellings = spellings();
    let passed = |text: &str| {
        let mut scrubber = Scrubber::new(&spellings, std::io::sink());
        scrubber.write_all(text.as_bytes()).unwrap();
        scrubber.passed
    };
    assert_eq!([passed("a made-u"), passed("a made-x"), passed("a line\n")], [2, 2, 7]);
}
