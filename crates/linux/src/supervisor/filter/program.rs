//! Compiling the table into a seccomp program.
//!
//! The kernel compiles the program, and runs it once for every call number, before a command
//! can start. So it is a short binary search over runs of numbers that are treated alike.

use libc::{BPF_JEQ, BPF_JGE, BPF_JSET, c_long};

use super::rows::rows;
use super::table::{FIRST_UNKNOWN, Outcome, Row, Test};
use crate::plan::Plan;

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("Hedgerow knows the system calls of x86-64 and aarch64 only");

/// Offsets in `struct seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

const UNKNOWN: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

/// An operation, how many instructions to skip if true and if false, and an operand.
type Instruction = (u32, u8, u8, u32);
type Code = Vec<Instruction>;

/// A confined command's filter, as the fields of each `sock_filter`.
pub(crate) fn filter(plan: &Plan) -> Vec<(u16, u8, u8, u32)> {
    let code = program(rows(&plan.limits, plan.supervision));
    code.into_iter().map(|(code, jt, jf, k)| (code as u16, jt, jf, k)).collect()
}

fn program(mut rows: Vec<Row>) -> Code {
    rows.sort_by_key(|row| row.number);
    let allow = || vec![give(libc::SECCOMP_RET_ALLOW)];
    let mut runs: Vec<(c_long, Code)> = vec![(0, allow())];
    let mut start_run = |first, code: Code| {
        runs.pop_if(|(start, _)| *start == first);
        if runs.last().is_none_or(|(_, before)| *before != code) {
            runs.push((first, code));
        }
    };
    for rows in rows.chunk_by(|one, other| one.number == other.number) {
        start_run(rows[0].number, call(rows));
        start_run(rows[0].number + 1, allow());
    }
    // The x32 ABI's numbers lie up here too.
    start_run(FIRST_UNKNOWN, vec![give(UNKNOWN)]);
    let native =
        [load(ARCHITECTURE_AT), jump(BPF_JEQ, ARCHITECTURE, 1, 0), give(UNKNOWN), load(NUMBER_AT)];
    [native.to_vec(), search(&runs)].concat()
}

fn search(runs: &[(c_long, Code)]) -> Code {
    if let [(_, only)] = runs {
        return only.clone();
    }
    let (lower, upper) = runs.split_at(runs.len() / 2);
    let (pivot, lower) = (upper[0].0 as u32, search(lower));
    let choice = match u8::try_from(lower.len()) {
        Ok(_) => vec![jump(BPF_JGE, pivot, lower.len(), 0)],
        Err(_) => vec![jump(BPF_JGE, pivot, 0, 1), jump(libc::BPF_JA, lower.len() as u32, 0, 0)],
    };
    [choice, lower, search(upper)].concat()
}

fn call(rows: &[Row]) -> Code {
    let mut code = Code::new();
    for row in rows {
        let result = give(match row.outcome {
            Outcome::Refuse(errno) => libc::SECCOMP_RET_ERRNO | errno.raw_os_error() as u32,
            Outcome::Pretend => libc::SECCOMP_RET_ERRNO,
            Outcome::Supervise(_) => libc::SECCOMP_RET_USER_NOTIF,
        });
        code.extend(
            row.tests
                .iter()
                .rfold(vec![result], |rest, each| [test(*each, rest.len()), rest].concat()),
        );
        if row.tests.is_empty() {
            return code;
        }
    }
    code.push(give(libc::SECCOMP_RET_ALLOW));
    code
}

/// Falls through if `test` passes, and otherwise skips `rest` more instructions.
fn test(test: Test, rest: usize) -> Code {
    let low = |index: u8| ARGUMENTS_AT + 8 * u32::from(index);
    let compare = |index, values: &[i32], if_found: usize, if_not: usize| {
        let comparisons = values.iter().zip((0..values.len()).rev()).map(|(value, left)| {
            jump(BPF_JEQ, *value as u32, left + if_found, if left == 0 { if_not } else { 0 })
        });
        [load(low(index))].into_iter().chain(comparisons).collect()
    };
    match test {
        Test::OneOf(index, values) => compare(index, values, 0, rest),
        Test::NoneOf(index, values) => compare(index, values, rest, 0),
        Test::HasAny(index, bits) => vec![load(low(index)), jump(BPF_JSET, bits as u32, 0, rest)],
        Test::IsSet(index) => {
            vec![
                load(low(index)),
                jump(BPF_JEQ, 0, 0, 2),
                load(low(index) + 4),
                jump(BPF_JEQ, 0, rest, 0),
            ]
        }
    }
}

fn load(offset: u32) -> Instruction {
    (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, offset)
}

fn jump(comparison: u32, value: u32, if_true: usize, if_false: usize) -> Instruction {
    (libc::BPF_JMP | comparison, if_true as u8, if_false as u8, value)
}

fn give(result: u32) -> Instruction {
    (libc::BPF_RET, 0, 0, result)
}

#[cfg(test)]
mod tests {
    use hedgerow_policy::{Network, PathRules};

    use super::*;
    use crate::plan::{Limits, Reach, Supervision, WatchedReads};
    use crate::supervisor::filter::{Arguments, table};

    fn run(code: &Code, architecture: u32, number: u32, arguments: [u64; 6]) -> u32 {
        let halves =
            arguments.into_iter().flat_map(|argument| [argument as u32, (argument >> 32) as u32]);
        let data: Vec<u32> = [number, architecture, 0, 0].into_iter().chain(halves).collect();
        let (mut at, mut value) = (0, 0);
        loop {
            let (operation, if_true, if_false, operand) = code[at];
            let skip = |holds: bool| usize::from(if holds { if_true } else { if_false });
            at += 1 + match operation ^ libc::BPF_JMP {
                _ if operation == libc::BPF_RET => return operand,
                libc::BPF_JA => operand as usize,
                BPF_JEQ => skip(value == operand),
                BPF_JGE => skip(value >= operand),
                BPF_JSET => skip(value & operand != 0),
                _ => {
                    value = data[operand as usize / 4];
                    0
                }
            };
        }
    }

    fn look_up(rows: &[Row], number: u32, arguments: [u64; 6]) -> u32 {
        let row = table::look_up(rows, number.into(), Arguments(arguments));
        match row.map(|row| row.outcome) {
            _ if c_long::from(number) >= FIRST_UNKNOWN => UNKNOWN,
            None => libc::SECCOMP_RET_ALLOW,
            Some(Outcome::Supervise(_)) => libc::SECCOMP_RET_USER_NOTIF,
            Some(Outcome::Pretend) => libc::SECCOMP_RET_ERRNO,
            Some(Outcome::Refuse(errno)) => libc::SECCOMP_RET_ERRNO + errno.raw_os_error() as u32,
        }
    }

    /// Every combination of values that some test of the call's tells apart.
    fn telling_arguments(rows: &[Row], number: u32) -> Vec<[u64; 6]> {
        let mut values: [Vec<u64>; 6] = Default::default();
        for test in rows.iter().filter(|row| row.number == number.into()).flat_map(|row| row.tests)
        {
            let (index, named) = match *test {
                Test::OneOf(index, values) | Test::NoneOf(index, values) => {
                    (index, values.to_vec())
                }
                Test::HasAny(index, bits) => (index, vec![bits & -bits, !bits]),
                Test::IsSet(index) => (index, vec![0]),
            };
            let named = named.into_iter().map(|value| u64::from(value as u32) | 1 << 32);
            values[usize::from(index)].extend(named.chain([77]));
        }
        values.iter().enumerate().fold(vec![[0; 6]], |all, (index, values)| {
            let with = |mut arguments: [u64; 6], value| {
                arguments[index] = value;
                arguments
            };
            all.into_iter()
                .flat_map(|known| values.iter().chain(&[0]).map(move |value| with(known, *value)))
                .collect()
        })
    }

    #[test]
    fn the_program_does_what_the_table_says() {
        let kinds = [
            (Reach::Private, false),
            (Reach::Open, false),
            (Reach::Open, true),
            (Reach::Loopback, true),
        ];
        let kernels = [(1, Supervision::Own), (10, Supervision::Own), (10, Supervision::None)];
        for ((reach, shares_host), (landlock, supervision)) in
            kinds.into_iter().flat_map(|kind| kernels.map(|kernel| (kind, kernel)))
        {
            let limits = Limits {
                rules: PathRules::default(),
                network: Network::default(),
                reach,
                shares_host,
                devices: Vec::new(),
                watched_reads: WatchedReads::None,
                substitutes: Vec::new(),
                planned_at: std::time::SystemTime::UNIX_EPOCH,
                new_roots: Vec::new(),
                vetted_configs: Vec::new(),
                temp_stores: Vec::new(),
                landlock,
                takes_descriptors: true,
                counts_processes: false,
                counts_reservations: false,
            };
            let (rows, code) = (rows(&limits, supervision), program(rows(&limits, supervision)));
            for number in (0..500).chain([0x4000_0053, u32::MAX]) {
                for arguments in telling_arguments(&rows, number) {
                    let result = run(&code, ARCHITECTURE, number, arguments);
                    assert_eq!(
                        result,
                        look_up(&rows, number, arguments),
                        "{number} {arguments:x?}"
                    );
                }
                assert_eq!(run(&code, 0x4000_0003, number, [0; 6]), UNKNOWN);
            }
        }
    }
}
