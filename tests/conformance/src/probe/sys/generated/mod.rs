//! `generated-calls SEED COUNT TRAIT...` makes a seeded sequence of file calls in the current
//! folder, and yields a line for each: the call, its result and the state of what it named.
//!
//! | Trait | Means |
//! |---|---|
//! | `signals` | A handler without `SA_RESTART` keeps running meanwhile |
//! | `threads` | Four threads make a sequence each, in folders of their own |
//! | `relative` | No path is absolute, so the folder may be renamed meanwhile |
//! | `no-openat2` | That call is left out |

mod calls;
mod sequence;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::sequence::{Freedom, Sequence};
use super::{catch, kill};
use crate::{Step, number};

pub(super) fn step(words: &[&str]) -> Step {
    let ["generated-calls", seed, count, ref traits @ ..] = *words else { return None };
    let make = || make_calls(number(seed), number(count), traits);
    Some(if traits.contains(&"signals") { amid_signals(make) } else { make() })
}

fn make_calls(seed: u64, count: usize, traits: &[&str]) -> io::Result<String> {
    // The count of these tells that a limit was met in the same way.
    catch(libc::SIGXFSZ, libc::SA_RESTART)?;
    let freedom = Freedom {
        is_alone: !traits.contains(&"threads"),
        has_absolute_paths: !traits.contains(&"relative"),
        has_openat2: !traits.contains(&"no-openat2"),
    };
    if freedom.is_alone {
        return Sequence::new(seed, Path::new("."), freedom)?.make(count);
    }
    let in_own_folder = |index: u64| {
        let folder = format!("thread{index}");
        std::fs::create_dir(&folder)?;
        Sequence::new(seed << 2 | index, Path::new(&folder), freedom)?.make(count / 4)
    };
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|index| scope.spawn(move || in_own_folder(index)));
        let ends = threads.into_iter().map(|thread| thread.join());
        ends.map(|end| end.unwrap_or_else(|_| Err(io::Error::other("a thread failed")))).collect()
    })
}

fn amid_signals(work: impl FnOnce() -> io::Result<String>) -> io::Result<String> {
    extern "C" fn do_nothing(_: i32) {}
    super::set_handler(libc::SIGUSR1, do_nothing, 0)?;
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // They end, so that even the slowest machine makes progress.
            for _ in (0..5000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let _ = kill(std::process::id() as i32, libc::SIGUSR1);
                std::thread::sleep(Duration::from_micros(300));
            }
        });
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        result
    })
}
