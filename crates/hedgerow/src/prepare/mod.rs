//! From a policy to a launch description, in one step that `plan` and `run` share.

mod git;
pub(crate) mod maven;
mod proxy_clients;
pub(crate) mod scratch;
pub(crate) mod secrets;
#[cfg(target_os = "linux")]
mod ssh;
pub(crate) mod tools;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hedgerow_backend::{Backend, Description, Rearrange};
use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, FIXED_TEMP_FOLDERS, Policy, Result, real_path, same_variable};

use self::tools::{Caches, Shadowing, StandIns};

/// What the caller says about one command.
#[derive(Clone, Default)]
pub(crate) struct CommandOptions {
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    /// In order; no value removes the variable.
    pub(crate) variables: Vec<(OsString, Option<OsString>)>,
    pub(crate) current_dir: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
}

/// Adds all that a run needs to `policy`. Changes no file.
pub(crate) fn describe(
    policy: Arc<Policy>,
    caches: &Caches,
    options: &CommandOptions,
    backend: &dyn Backend,
) -> Result<(Description, Arc<StandIns>)> {
    let shadowing =
        if backend.has_shadows(&policy) { Shadowing::AllBut(&[]) } else { Shadowing::None };
    let mut description = Description {
        program: options.program.clone(),
        arguments: options.arguments.clone(),
        current_dir: starting_folder(&policy.workspace, options.current_dir.as_deref())?,
        timeout: policy.timeout.into_iter().chain(options.timeout).min(),
        ..Description::new(policy)
    };
    let stand_ins = Arc::<StandIns>::default();
    caches.arrange(&mut description, shadowing, &stand_ins);
    add_variables(&mut description, &options.variables)?;
    if let Some(ceiling) = &description.policy.ceiling {
        ceiling.drop_variables(&mut description.environment)?;
    }
    refuse_nul(&description)?;
    show_programs(&mut description);
    git::point(&mut description);
    #[cfg(target_os = "linux")]
    ssh::point(&mut description);
    proxy_clients::point(&mut description, backend);
    secrets::point(&mut description)?;
    Ok((description, stand_ins))
}

/// Makes the folders and files that `description` names.
pub(crate) fn furnish(
    description: &Description,
    stand_ins: &StandIns,
    progress: &dyn Fn(&str),
) -> Result<()> {
    scratch::prepare(&description.policy, progress)?;
    proxy_clients::furnish(description)?;
    git::furnish(&description.policy, progress);
    #[cfg(target_os = "linux")]
    ssh::furnish(description, progress);
    stand_ins.refresh(description, progress);
    Ok(())
}

/// For a launch that finds that it cannot have some of its shadows.
pub(crate) fn without_shadows(
    caches: &Arc<Caches>,
    stand_ins: &Arc<StandIns>,
    options: &CommandOptions,
    progress: &Arc<dyn Fn(&str) + Send + Sync>,
) -> Rearrange {
    let (caches, stand_ins) = (Arc::clone(caches), Arc::clone(stand_ins));
    let (variables, progress) = (options.variables.clone(), Arc::clone(progress));
    Box::new(move |description, refused| {
        caches.arrange(description, Shadowing::AllBut(refused), &stand_ins);
        stand_ins.refresh(description, &*progress);
        add_variables(description, &variables)
    })
}

fn starting_folder(workspace: &Path, named: Option<&Path>) -> Result<PathBuf> {
    let Some(folder) = named.map(|named| workspace.join(named)) else {
        return Ok(workspace.into());
    };
    dunce::canonicalize(&folder)
        .map_err(|error| Error::system(format_args!("start in {}", shown(&folder)), error))
}

fn add_variables(
    description: &mut Description,
    variables: &[(OsString, Option<OsString>)],
) -> Result<()> {
    let Description { environment, current_dir, .. } = description;
    // Programs trust it, and it may rightly name the same folder through a link.
    if let Some(named) = environment.get_mut(OsStr::new("PWD"))
        && named != current_dir
        && real_path(named.as_ref()) != *current_dir
    {
        *named = current_dir.clone().into();
    }
    for (name, value) in variables {
        if name.is_empty() || name.as_encoded_bytes().contains(&b'=') {
            return Err(Error::settings(
                format!("{name:?} is not a variable's name"),
                "use a name that is not empty and has no `=`",
            ));
        }
        environment.retain(|other, _| !same_variable(other, name));
        environment.extend(value.clone().map(|value| (name.clone(), value)));
    }
    Ok(())
}

fn refuse_nul(description: &Description) -> Result<()> {
    let variables = description.environment.iter().flat_map(|(name, value)| [name, value]);
    let mut words = description.arguments.iter().chain([&description.program]).chain(variables);
    if words.any(|word| word.as_encoded_bytes().contains(&0)) {
        return Err(Error::settings(
            "the program, an argument or a variable contains a NUL byte",
            "no system can pass one on: send such data through the command's input",
        ));
    }
    Ok(())
}

/// Keeps the programs that the command names in sight, should they lie in the host's `/tmp`.
fn show_programs(description: &mut Description) {
    let Description { environment, program, current_dir, also_visible, .. } = description;
    let search = environment.get(OsStr::new("PATH")).cloned().unwrap_or_default();
    let named = [PathBuf::from(&program), current_dir.clone()];
    let places = std::env::split_paths(&search).chain(named).chain(std::env::current_exe());
    let is_inside_tmp = |place: &PathBuf| {
        place.parent().is_some_and(|it| FIXED_TEMP_FOLDERS.iter().any(|tmp| it.starts_with(tmp)))
    };
    also_visible.extend(places.filter(|place| is_inside_tmp(place) && place.exists()));
}
