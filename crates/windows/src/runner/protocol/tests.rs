//! Generated messages, and mutations of them. Set `PROPTEST_CASES` for a longer search.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::plan::{Accounts, Principals};
use crate::security::Sid;

fn sid() -> impl Strategy<Value = Sid> {
    prop_oneof![
        any::<u32>().prop_map(Sid::example),
        any::<[u8; 4]>().prop_map(|seed| Sid::synthetic(&[&seed])),
    ]
}

fn principals() -> impl Strategy<Value = Principals> {
    let accounts = [sid(), sid(), sid()].prop_map(|[group, offline, online]| Accounts {
        group,
        offline,
        online,
    });
    (sid(), option::of(accounts)).prop_map(|(user, accounts)| Principals { user, accounts })
}

fn start() -> impl Strategy<Value = Start> {
    let text = || vec(any::<u16>(), 0..20);
    let invocation =
        [text(), text(), text(), text()].prop_map(|[application, line, environment, directory]| {
            Invocation { application, line, environment, directory, ..Invocation::default() }
        });
    let restriction = (principals(), vec(sid(), 0..4), sid())
        .prop_map(|(who, rules, run)| Restriction::new(&who, &rules, &run));
    let terminal = any::<(Size, u64, u64)>().prop_map(|(size, input, output)| Terminal {
        size,
        input,
        output,
    });
    (
        invocation,
        restriction,
        any::<(String, [Option<u64>; 3], Option<u16>)>(),
        option::of(terminal),
    )
        .prop_map(|(invocation, restriction, (desktop, streams, closed_port), terminal)| {
            Start { invocation, restriction, desktop, streams, terminal, closed_port }
        })
}

fn order() -> impl Strategy<Value = Order> {
    prop_oneof![
        5 => start().prop_map(|start| Order::Start(Box::new(start))),
        1 => any::<Size>().prop_map(Order::Resize),
        1 => select(&[Interrupt::CtrlC, Interrupt::CtrlBreak]).prop_map(Order::Interrupt),
        1 => Just(Order::Kill),
        1 => any::<bool>().prop_map(Order::Pause),
        1 => any::<Vec<u16>>().prop_map(Order::Unlock),
    ]
}

fn error() -> impl Strategy<Value = Error> {
    any::<(String, String)>().prop_map(|(cause, remedy)| Error::refused(cause, remedy))
}

fn reply() -> impl Strategy<Value = Reply> {
    prop_oneof![
        Just(Reply::Done),
        error().prop_map(Reply::Failed),
        any::<u32>().prop_map(Reply::Exited),
        any::<Vec<String>>().prop_map(Reply::LeftRunning)
    ]
}

fn bulletin() -> impl Strategy<Value = Bulletin> {
    prop_oneof![
        any::<String>().prop_map(Bulletin::Step),
        option::of(error()).prop_map(|error| Bulletin::Ended(error.map_or(Ok(()), Err))),
    ]
}

fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    send(&mut bytes, message).unwrap();
    bytes
}

fn any_frame() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        4 => order().prop_map(|message| frame(&message)),
        1 => principals().prop_map(|message| frame(&message)),
        1 => reply().prop_map(|message| frame(&message)),
        1 => bulletin().prop_map(|message| frame(&message)),
    ]
}

/// Most get a true length again, so that the damage reaches the message's own decoder.
fn mutated(mut bytes: Vec<u8>, random: &mut fastrand::Rng) -> Vec<u8> {
    const PIECES: [&[u8]; 6] = [
        b"",
        b"\0",
        b"\x80",
        b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
        b"-99999999999",
        b"\xc3",
    ];
    for _ in 0..random.usize(1..4) {
        let (start, byte) = (random.usize(..=bytes.len()), [random.u8(..)]);
        let piece = PIECES.get(random.usize(..2 * PIECES.len())).copied().unwrap_or(&byte);
        bytes.splice(start..bytes.len().min(start + random.usize(..3)), piece.iter().copied());
    }
    if let Some((length, body)) = bytes.split_first_chunk_mut().filter(|_| random.u8(..8) > 0) {
        *length = (body.len() as u32).to_le_bytes();
    }
    bytes
}

/// Gives one byte at a time, as a pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(1).read(buffer)
    }
}

fn arrive_intact<T: Serialize + DeserializeOwned + PartialEq + Debug>(messages: &[T]) {
    let bytes: Vec<u8> = messages.iter().flat_map(frame).collect();
    let mut pipe = Trickle(&bytes);
    for message in messages {
        assert_eq!(&receive::<T>(&mut pipe).unwrap(), message);
    }
    assert_eq!(receive::<T>(pipe).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
}

/// What is accepted must be a message that could have been sent, from exactly one frame.
fn is_refused_or_sound<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: &[u8]) {
    let mut rest = bytes;
    match receive::<T>(&mut rest) {
        Ok(message) => {
            let length = u32::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
            assert_eq!(rest.len(), bytes.len() - 4 - length);
            assert_eq!(receive::<T>(&*frame(&message)).unwrap(), message);
        }
        Err(error) => {
            let expected = [io::ErrorKind::InvalidData, io::ErrorKind::UnexpectedEof];
            assert!(expected.contains(&error.kind()), "{error}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_message_arrives_intact_and_in_order(
        orders in vec(order(), 0..3),
        replies in vec(reply(), 0..3),
        bulletins in vec(bulletin(), 0..3),
        who in principals(),
    ) {
        arrive_intact(&orders);
        arrive_intact(&replies);
        arrive_intact(&bulletins);
        arrive_intact(&[who]);
    }

    #[test]
    fn a_frame_that_is_cut_or_padded_is_refused(message in order(), cut: Index, extra: u8) {
        let bytes = frame(&message);
        let refusal = |bytes: &[u8]| receive::<Order>(bytes).unwrap_err().kind();
        let framed = |body: &[u8]| [&(body.len() as u32).to_le_bytes(), body].concat();
        let body = &bytes[4..];
        prop_assert_eq!(refusal(&bytes[..cut.index(bytes.len())]), io::ErrorKind::UnexpectedEof);
        prop_assert_eq!(refusal(&framed(&body[..cut.index(body.len())])), io::ErrorKind::InvalidData);
        prop_assert_eq!(refusal(&framed(&[body, &[extra]].concat())), io::ErrorKind::InvalidData);
    }

    #[test]
    fn fuzzed_frames_are_refused_or_sound(bytes in any_frame(), seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..100 {
            let bytes = mutated(bytes.clone(), &mut random);
            is_refused_or_sound::<Order>(&bytes);
            is_refused_or_sound::<Principals>(&bytes);
            is_refused_or_sound::<Reply>(&bytes);
            is_refused_or_sound::<Bulletin>(&bytes);
        }
    }
}

#[test]
fn neither_side_goes_past_the_limit() {
    let step = |length| Bulletin::Step("x".repeat(length));
    let largest = frame(&step(LARGEST_FRAME - 5));
    assert_eq!(largest.len(), 4 + LARGEST_FRAME);
    assert!(receive::<Bulletin>(&*largest).is_ok());

    let mut sent = Vec::new();
    assert!(send(&mut sent, &step(LARGEST_FRAME - 4)).is_err() && sent.is_empty());
    let claim = (LARGEST_FRAME as u32 + 1).to_le_bytes();
    let refusal = receive::<Order>(&claim[..]).unwrap_err();
    assert!(refusal.to_string().contains("over the limit"), "{refusal}");
}

#[test]
fn the_greeting_tells_another_release_from_another_program() {
    let mut own = Vec::new();
    greet(&mut own).unwrap();
    assert!(expect_greeting(&*own).is_ok());
    let refusal = |bytes: &[u8]| expect_greeting(bytes).unwrap_err().to_string();
    assert!(refusal(b"hedgerow\x09\0\0\0").contains("version 9"));
    assert!(refusal(b"Microsoft Windows").contains("other program"));
}

/// An installed runner outlives the release that installed it, so a change here needs a new
/// [`VERSION`].
#[test]
fn this_version_keeps_its_bytes() {
    let who = Principals { user: Sid::USERS, accounts: None };
    let allowance = super::Allowance {
        limits: [(hedgerow_policy::Resource::Disk, 7)].into(),
        disks: vec![vec![9]],
    };
    let start = Start {
        invocation: Invocation { line: vec![300], allowance, ..Invocation::default() },
        restriction: Restriction {
            sids: vec![Sid::EVERYONE],
            foreign_logons: Vec::new(),
            default_dacl: vec![crate::security::Ace::deny(&Sid::EVERYONE, 2, 3)],
        },
        desktop: "d".into(),
        streams: [Some(4), None, Some(8)],
        terminal: Some(Terminal { size: [1, 2], input: 12, output: 16 }),
        closed_port: Some(9),
    };
    let orders = [
        Order::Start(Box::new(start)),
        Order::Resize([3, 4]),
        Order::Interrupt(Interrupt::CtrlBreak),
        Order::Kill,
        Order::Pause(true),
        Order::Unlock(vec![5]),
    ];
    let replies = [Reply::Done, Reply::Failed(Error::refused("a", "b")), Reply::Exited(6)];
    let fallbacks: hedgerow_backend::checkup::Fallbacks =
        [&crate::plan::departures::NO_PROFILE].into_iter().collect();
    let bytes = postcard::to_stdvec(&(VERSION, (who, fallbacks), orders, replies)).unwrap();
    let expected = b"\x03\x0cS-1-5-32-545\0\x01\x0ano-profile\
        \0\0\x01\xac\x02\0\0\x01\x02\x07\x01\x01\x09\x01\x07S-1-1-0\0\x01\x01\x03\x02\x07S-1-1-0\x01d\x01\x04\0\x01\x08\
        \x01\x02\x04\x0c\x10\x01\x09\
        \x01\x06\x08\x02\x01\x03\x04\x01\x05\x01\x05\
        \0\x01\x01\x01a\x01b\x02\x06";
    assert_eq!(bytes, expected);
}
