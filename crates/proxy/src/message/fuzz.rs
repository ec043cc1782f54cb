//! Mutated messages. Set `PROPTEST_CASES` for a longer search.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::head::{Request, Response, read_head};

const MESSAGES: &[&str] = &[
    "GET http://a.example/x?y HTTP/1.1\r\nHost: a.example\r\nAccept: */*\r\n\r\n",
    "POST http://u:p@[::1]:81 HTTP/1.0\r\nContent-Length: 3\r\n\r\nabcGET http://b/ HTTP/1.1\r\n\r\n",
    "PUT http://a/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3;x\r\nabc\r\n0\r\nT: 1\r\n\r\n",
    "GET http://10.0.0.1/ HTTP/1.1\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n",
    "CONNECT a.example:443 HTTP/1.1\r\nProxy-Authorization: Basic YTpi\r\n\r\n",
    "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nFolded: a\r\n b\r\n\r\n",
];

const PIECES: &[&str] = &[
    "",
    "\r\n",
    "\n",
    "\r",
    "\0",
    " ",
    ":",
    "@",
    "#",
    "/",
    "\\",
    "0",
    "ffffffffffffffff",
    "é",
    "Host: b\r\n",
    "Content-Length: 1\r\n",
    "Transfer-Encoding: chunked\r\n",
];

fn mutated() -> impl Strategy<Value = Vec<u8>> {
    mutations_of(MESSAGES.iter().map(|message| message.as_bytes().to_vec()).collect())
}

pub(crate) fn mutations_of(messages: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        4 => select(PIECES).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    let edits = prop::collection::vec((any::<Index>(), 0..3usize, piece), 0..4);
    (select(messages), edits).prop_map(|(mut bytes, edits)| {
        for (index, removed, piece) in edits {
            let start = index.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + removed), piece);
        }
        bytes
    })
}

/// What would go to the user's proxy for the first request in `input`, if all of it is good.
fn passed_on(input: &mut &[u8]) -> Option<(hedgerow_policy::Target, Vec<u8>)> {
    let request = Request::parse(&read_head(input).ok()?).ok()?;
    let plain = request.plain?;
    let mut output = plain.head(Some(""));
    plain.body.copy(input, &mut output).ok()?;
    Some((request.target, output))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn exactly_one_request_goes_on_and_to_the_judged_target(
        inputs in prop::collection::vec(mutated(), 20)
    ) {
        for (target, output) in inputs.iter().filter_map(|input| passed_on(&mut &input[..])) {
            let mut rest = &output[..];
            prop_assert_eq!(passed_on(&mut rest), Some((target, output.clone())));
            prop_assert!(rest.is_empty());
        }
    }

    #[test]
    fn a_rewritten_response_keeps_its_status(inputs in prop::collection::vec(mutated(), 20)) {
        for response in inputs.iter().filter_map(|input| Response::parse(input).ok()) {
            let head = response.closing_head();
            prop_assert_eq!(Response::parse(&head).unwrap().code, response.code);
        }
    }
}

#[test]
fn a_status_keeps_its_three_digits() {
    let response = Response::parse(b"HTTP/1.1 000 OK\r\n\r\n").unwrap();
    assert!(response.closing_head().starts_with(b"HTTP/1.1 000 OK\r\n"));
}
