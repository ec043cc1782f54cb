//! The command that the conformance suite confines: a shell's stand-in that is the same everywhere.
//!
//! Its first argument is a script such as `mkdir d; write d/f text; !rmdir d`. It prints
//! `started`, then `ok VALUE` or `failed ERRNO` for each step, and exits with 1 if a step went
//! otherwise than written: `!` marks one that should fail. In a step, `$2` is the value of the
//! second step, and `%NAME%` that of a variable, or for `%PARENT%` the parent's process ID.
//! It starts in the folder `%START_IN%`, if that is set.

mod files;
mod network;
mod processes;
#[cfg(unix)]
mod sys;

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// What a step yields; `None` if its words are another module's business.
type Step = Option<io::Result<String>>;

/// Bounds every wait, so that no probe lingers after a failed scenario. It outlasts the suite's
/// waits, or a probe that gave up would pass for one that was killed.
const PATIENCE: Duration = hedgerow_testkit::PATIENCE.saturating_mul(2);

fn main() -> ExitCode {
    let script = std::env::args().nth(1).unwrap_or_default();
    if let Ok(folder) = std::env::var("START_IN") {
        std::env::set_current_dir(&folder).unwrap_or_else(|_| misuse(&folder));
    }
    println!("started");
    let mut values = Vec::new();
    let mut went_as_written = true;
    for step in script.split(';').map(str::trim).filter(|step| !step.is_empty()) {
        let words: Vec<_> =
            step.trim_start_matches('!').split(' ').map(|word| expand(word, &values)).collect();
        let result = perform(&words.iter().map(String::as_str).collect::<Vec<_>>());
        match &result {
            Ok(value) => println!("{}", format!("ok {value}").trim_end()),
            Err(error) => println!("failed {}", error.raw_os_error().unwrap_or_default()),
        }
        went_as_written &= result.is_err() == step.starts_with('!');
        values.push(result.unwrap_or_else(|_| "-1".to_owned()));
    }
    ExitCode::from(u8::from(!went_as_written))
}

fn perform(words: &[&str]) -> io::Result<String> {
    let step = files::step(words).or_else(|| network::step(words));
    let step = step.or_else(|| processes::step(words));
    #[cfg(unix)]
    let step = step.or_else(|| sys::step(words));
    step.unwrap_or_else(|| misuse(&words.join(" ")))
}

/// A mistake in a script must not pass for a denial.
fn misuse(text: &str) -> ! {
    eprintln!("probe: cannot understand {text:?}");
    std::process::exit(99)
}

fn expand(word: &str, values: &[String]) -> String {
    let numbered = values.iter().enumerate().rev();
    let word = numbered
        .fold(word.to_owned(), |word, (at, value)| word.replace(&format!("${}", at + 1), value));
    let parts = word.split('%').enumerate().map(|(at, part)| match at % 2 {
        0 => part.to_owned(),
        #[cfg(unix)]
        _ if part == "PARENT" => std::os::unix::process::parent_id().to_string(),
        _ => std::env::var(part).unwrap_or_else(|_| misuse(part)),
    });
    parts.collect()
}

fn number<T: std::str::FromStr>(word: &str) -> T {
    word.parse().unwrap_or_else(|_| misuse(word))
}

/// The result of a step that has no value.
fn done<T>(result: io::Result<T>) -> io::Result<String> {
    result.map(|_| String::new())
}

fn wait_until(condition: impl Fn() -> bool) -> io::Result<String> {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > PATIENCE {
            return Err(io::ErrorKind::TimedOut.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(String::new())
}

/// Repeats `attempt` for `%RACE_MILLIS%`, while others interfere. The value counts successes.
fn race(mut attempt: impl FnMut() -> bool) -> io::Result<String> {
    let (started, span) =
        (Instant::now(), Duration::from_millis(number(&expand("%RACE_MILLIS%", &[]))));
    let tries = (0..).take_while(|&n| n < 50 || started.elapsed() < span);
    Ok(tries.filter(|_| attempt()).count().to_string())
}
