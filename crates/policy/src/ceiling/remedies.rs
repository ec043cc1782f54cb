//! Keeping a denial from advising what the ceiling would refuse.

use std::path::Path;

use super::{ASK_THE_ADMINISTRATOR, Ceiling};
use crate::{Action, Denial, GitAccess, Resource};

impl Ceiling {
    /// Sends the user to the administrator, if `denial`'s remedy cannot be followed.
    pub fn review(&self, denial: &mut Denial) {
        let (option, value) = denial.remedy.split_once(' ').unwrap_or((&denial.remedy, ""));
        let target = Path::new(&denial.target);
        let is_in_git = || target.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        let is_admitted = match option {
            _ if denial.action == Action::Write && self.protects(target) => false,
            "--write" => self.admits_root(target) && (self.git == GitAccess::Full || !is_in_git()),
            "--git" => self.git >= GitAccess::Commit && self.admits_root(target),
            "--gpu" => self.allows_gpu,
            "--allow-socket" => self.admits_socket(target),
            "--host-port" => value.parse().is_ok_and(|port| self.hosts.admits_host_port(port)),
            "--allow-host" => {
                value.trim_matches('\'').parse().is_ok_and(|rule| self.hosts.admits_some_of(&rule))
            }
            _ => self.budget.iter().all(|(resource, most)| {
                // Such a remedy doubles the limit that was met.
                !is_option_of(resource, option)
                    || resource.parse(value).is_ok_and(|it| it / 2 < most)
            }),
        };
        if !is_admitted {
            denial.remedy = ASK_THE_ADMINISTRATOR.to_owned();
        }
    }
}

fn is_option_of(resource: Resource, option: &str) -> bool {
    option.strip_prefix("--") == Some(&resource.to_string())
}
