//! Who may do what.

use smol_str::SmolStr;

use crate::model::{HostName, Job, Key, Settings, UserName};
use crate::policy::AdminLevel;
use crate::sched::View;
use crate::wire::{Code, Rejection};

/// A user whose identity the daemon has established.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub user: UserName,
    pub host: HostName,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Root or the server's own user, on the server's host: a manager and ADMIN1.
    Owner,
    /// Anybody else on the server's host.
    Local,
    Remote,
}

/// Torque's roles. Each has the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    User,
    Operator,
    Manager,
}

impl Caller {
    pub fn role(&self, view: &View) -> Role {
        let listed = |key| self.is_in(view.cluster.settings.list(key));
        if self.standing == Standing::Owner || listed(Key::Managers) {
            Role::Manager
        } else if listed(Key::Operators) {
            Role::Operator
        } else {
            Role::User
        }
    }

    pub fn admin_level(&self, view: &View) -> Option<AdminLevel> {
        match self.standing {
            Standing::Owner => Some(AdminLevel::Admin1),
            _ if self.is_on_admin_host(view) => view.policy.admin_level(&self.user),
            _ => view.policy.admin_level(&self.user).min(Some(AdminLevel::Admin2)),
        }
    }

    fn is_on_admin_host(&self, view: &View) -> bool {
        let is_it = |host: &HostName| {
            host.is_same_host(&self.host)
                || self.standing != Standing::Remote && host.as_str() == "localhost"
        };
        view.policy.operation.admin_hosts.as_ref().is_none_or(|hosts| hosts.iter().any(is_it))
    }

    pub fn require(&self, role: Role, view: &View) -> Result<(), Rejection> {
        let list = if role == Role::Manager { "managers" } else { "operators or managers" };
        let detail = || format!("{}@{} is not one of the server's {list}", self.user, self.host);
        (self.role(view) >= role).then_some(()).ok_or_else(|| refused(&detail()))
    }

    pub fn owns(&self, job: &Job) -> bool {
        job.credentials.user == self.user || *job.owner() == self.user
    }

    /// Whether it may change the job, and read its environment.
    pub fn controls(&self, job: &Job, view: &View) -> bool {
        self.owns(job) || self.role(view) > Role::User
    }

    /// Whether qstat shows it other users' jobs.
    pub fn sees_all(&self, view: &View) -> bool {
        view.cluster.settings.flag(Key::QueryOtherJobs) || self.role(view) > Role::User
    }

    /// Whether a list of `user` and `user@host` entries lets it in.
    pub fn is_in(&self, list: &[SmolStr]) -> bool {
        admits(list, |entry| {
            let (user, host) = entry.split_once('@').unwrap_or((entry, "*"));
            let here = self.standing != Standing::Remote && host == "localhost";
            (user == "*" || user == self.user.as_str()) && (here || host_matches(host, &self.host))
        })
    }

    /// Whether its host is in `submit_hosts`, or is a node that may submit.
    pub(super) fn is_on_submit_host(&self, view: &View) -> bool {
        let settings = &view.cluster.settings;
        let lists_host = |key| admits(settings.list(key), |it| host_matches(it, &self.host));
        let from_node = settings.flag(Key::AllowNodeSubmit)
            && view.node(&self.host).is_some()
            && !lists_host(Key::NodeSubmitExceptions);
        lists_host(Key::SubmitHosts) || from_node
    }

    /// Applies `acl_users` if `acl_user_enable` is set.
    pub fn passes_user_list(&self, settings: &Settings) -> bool {
        !settings.flag(Key::AclUserEnable) || self.is_in(settings.list(Key::AclUsers))
    }
}

/// With the two blanks that scripts see from Torque.
pub fn refused(detail: &str) -> Rejection {
    let code = Code::NOT_PERMITTED;
    Rejection { code, text: format!("{}  MSG={detail}", code.phrase()) }
}

/// An access list of Torque's: an entry after `-` refuses, any other admits.
pub fn admits(list: &[SmolStr], matches: impl Fn(&str) -> bool) -> bool {
    let refuses = |entry: &SmolStr| entry.strip_prefix('-').is_some_and(&matches);
    !list.iter().any(refuses)
        && list.iter().any(|entry| entry == "+" || matches(entry.trim_start_matches('+')))
}

/// `pattern` is a host's name, or holds one `*`.
pub fn host_matches(pattern: &str, host: &HostName) -> bool {
    match pattern.to_lowercase().split_once('*') {
        None => host.is_same_host(&pattern.into()),
        Some((start, end)) => {
            host.as_str().to_lowercase().strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
        }
    }
}
