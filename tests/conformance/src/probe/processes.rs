//! Steps on processes, threads, streams and the environment.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::{PATIENCE, Step, done, number, perform, race, wait_until};

pub(crate) fn step(words: &[&str]) -> Step {
    Some(match *words {
        ["exit", code] => std::process::exit(number(code)),
        ["sleep", millis] => {
            std::thread::sleep(Duration::from_millis(number(millis)));
            Ok(String::new())
        }
        ["env", name] => std::env::var(name).map_err(io::Error::other),
        ["arguments"] => Ok(format!("{:?}", std::env::args_os().skip(2).collect::<Vec<_>>())),
        ["cat"] => done(io::copy(&mut io::stdin(), &mut io::stdout())),
        ["read-line"] => io::stdin().lines().next().unwrap_or(Ok(String::new())),
        ["say", ref text @ ..] => {
            eprintln!("{}", text.join(" "));
            Ok(String::new())
        }
        ["is-terminal"] => {
            Ok((io::stdin().is_terminal() && io::stdout().is_terminal()).to_string())
        }
        ["run", program, ref arguments @ ..] => {
            // A tab stands for a space within one argument.
            run(Command::new(program).args(arguments.iter().map(|word| word.replace('\t', " "))))
        }
        ["child", ref script @ ..] => child(script).and_then(|mut child| run(&mut child)),
        ["detach", ref script @ ..] => detach(script),
        ["rest", ref without @ ..] => rest(without),
        ["spawn-rest"] => further_command().spawn().map(|child| child.id().to_string()),
        ["id"] => Ok(std::process::id().to_string()),
        ["processors"] => std::thread::available_parallelism().map(|count| count.to_string()),
        ["live", name] => live(name),
        ["run-new-copies", count] => done((0..number(count)).try_for_each(run_new_copy)),
        ["meanwhile", ref step @ ..] => in_thread(step, u64::MAX),
        ["thread", ref step @ ..] => in_thread(step, 1),
        ["race", ref step @ ..] if step.first() != Some(&"sys") => race(|| perform(step).is_ok()),
        ["await-failure", ref step @ ..] => wait_until(|| perform(step).is_err()),
        ["times", count, ref step @ ..] => {
            Ok((0..number(count)).filter(|_: &u32| perform(step).is_ok()).count().to_string())
        }
        _ => return None,
    })
}

/// The value is the last line of the output.
fn run(command: &mut Command) -> io::Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    let said = String::from_utf8_lossy(&output.stdout);
    match output.status.success() {
        true => Ok(said.lines().last().unwrap_or_default().to_owned()),
        false => Err(io::Error::other("the child failed")),
    }
}

/// Another probe, in whose script `,` separates the steps.
fn child(script: &[&str]) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(script.join(" ").replace(',', ";")).env_remove("START_IN");
    Ok(command)
}

fn detach(script: &[&str]) -> io::Result<String> {
    done(child(script)?.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn())
}

/// The command that the probe's further arguments make up.
pub(crate) fn further_command() -> Command {
    let mut words = std::env::args_os().skip(2);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// Runs that command without some variables. The value is its code.
fn rest(without: &[&str]) -> io::Result<String> {
    let mut command = further_command();
    for name in without {
        command.env_remove(name);
    }
    Ok(command.status()?.code().unwrap_or(-1).to_string())
}

/// Locks the file `name` as a sign of life, creates `name.ready`, and stays.
fn live(name: &str) -> io::Result<String> {
    let lock = File::create(name)?;
    lock.lock()?;
    File::create(format!("{name}.ready"))?;
    std::thread::sleep(PATIENCE);
    Ok(String::new())
}

/// Fails with "text file busy" if anything still holds the copy open for writing.
fn run_new_copy(index: u32) -> io::Result<()> {
    let copy = std::env::current_dir()?.join(format!("copy{index}.exe"));
    std::fs::copy(std::env::current_exe()?, &copy)?;
    run(Command::new(&copy).env_remove("START_IN"))?;
    std::fs::remove_file(copy)
}

fn in_thread(step: &[&str], times: u64) -> io::Result<String> {
    let step: Vec<String> = step.iter().map(|&word| word.to_owned()).collect();
    let (begun, beginning) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let step: Vec<&str> = step.iter().map(String::as_str).collect();
        let _ = begun.send(());
        for _ in 0..times {
            // Only the effect on the main thread's steps is of interest.
            let _ = perform(&step);
        }
    });
    beginning.recv().map(|()| String::new()).map_err(io::Error::other)
}
