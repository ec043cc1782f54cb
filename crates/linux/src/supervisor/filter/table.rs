//! Rows that say what becomes of a system call.

use libc::c_long;
use rustix::io::Errno;

use super::arguments::Arguments;
use crate::supervisor::operation::Operation;

/// Calls from this number on are newer than this table, and are refused as unknown.
pub(super) const FIRST_UNKNOWN: c_long = 470;

/// A condition on the argument at an index. All but `IsSet` see its low 32 bits, as the
/// kernel does of an `int`.
#[derive(Clone, Copy)]
pub(super) enum Test {
    OneOf(u8, &'static [i32]),
    NoneOf(u8, &'static [i32]),
    HasAny(u8, i32),
    IsSet(u8),
}

pub(super) type Decoder = fn(Arguments) -> Operation;

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Refuse(Errno),
    /// Reports success and does nothing.
    Pretend,
    Supervise(Decoder),
}

/// Of a call's rows, the first whose tests all pass applies. With none, the call is allowed.
pub(crate) struct Row {
    pub(super) number: c_long,
    pub(super) tests: &'static [Test],
    pub(super) outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Table(pub(super) Vec<Row>);

/// The row that applies to a call, if any does.
pub(super) fn look_up(rows: &[Row], number: c_long, arguments: Arguments) -> Option<&Row> {
    let low = |index: u8| arguments.int(index.into());
    let passes = |test: &Test| match *test {
        Test::OneOf(index, values) => values.contains(&low(index)),
        Test::NoneOf(index, values) => !values.contains(&low(index)),
        Test::HasAny(index, bits) => low(index) & bits != 0,
        Test::IsSet(index) => arguments.0[usize::from(index)] != 0,
    };
    rows.iter().find(|row| row.number == number && row.tests.iter().all(passes))
}

pub(crate) fn decode(rows: &[Row], number: c_long, arguments: Arguments) -> Option<Operation> {
    match look_up(rows, number, arguments)?.outcome {
        Outcome::Supervise(decode) => Some(decode(arguments)),
        _ => None,
    }
}

impl Table {
    pub(super) fn refuse(&mut self, errno: Errno, numbers: &[c_long], tests: &'static [Test]) {
        self.0.extend(numbers.iter().map(|&number| Row {
            number,
            tests,
            outcome: Outcome::Refuse(errno),
        }));
    }

    pub(super) fn watch_if(&mut self, number: c_long, tests: &'static [Test], decode: Decoder) {
        self.0.push(Row { number, tests, outcome: Outcome::Supervise(decode) });
    }

    pub(super) fn watch(&mut self, number: c_long, decode: Decoder) {
        self.watch_if(number, &[], decode);
    }
}
