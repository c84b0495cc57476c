//! Submitting for another user: a manager's `-P` and `-J`, and `-u` under `allow_proxy_user`.

use super::submission::checked_text;
use super::{Caller, Role, Standing};
use crate::model::{HostName, JobAttribute, JobId, Key, UserName};
use crate::policy::AdminLevel;
use crate::sched::View;
use crate::wire::{Attribute, Code, Rejection};

/// What `qsub -J` sends.
pub const CHOSEN_ID: &str = "job_id";
/// Among a submission's attributes, the server's word on who has sent it.
pub const OWNER: &str = "Job_Owner";
/// What `qsub -u` sends.
pub const USERS: &str = "User_List";

impl Caller {
    /// The user as whom a submission is judged and run. The rest of the server may then believe
    /// the `attributes` that name an owner or an id.
    pub fn acting_for(
        self,
        attributes: &mut Vec<Attribute>,
        view: &View,
    ) -> Result<Self, Rejection> {
        attributes.retain(|it| it.name != OWNER);
        let text = |name| Attribute::find(attributes, name).map(checked_text).transpose();
        if attributes.iter().any(|it| it.name == CHOSEN_ID) {
            self.require(Role::Manager, view)?;
        }
        let proxy = text(JobAttribute::ProxyUser.into())?.and_then(|it| it.split(':').next());
        let listed = text(USERS)?.and_then(|list| listed_user(list, &view.cluster.server));
        let Some(user) = proxy.or(listed).map(UserName::from).filter(|it| *it != self.user) else {
            return Ok(self);
        };
        let standing =
            if self.standing == Standing::Owner { Standing::Local } else { self.standing };
        let other = Self { user, host: self.host.clone(), standing };
        if proxy.is_some() && self.role(view) < Role::Manager {
            return Err(Code::BAD_USER.because(format!(
                "User '{}' is attempting to submit a proxy job for user '{}' but is not a manager",
                self.user, other.user
            )));
        }
        if proxy.is_none() {
            self.may_run_as(&other, view)?;
            attributes.retain(|it| it.name != USERS);
            attributes.push(Attribute::new(OWNER, &self.user));
        }
        Ok(other)
    }

    fn may_run_as(&self, other: &Self, view: &View) -> Result<(), Rejection> {
        let (Self { user, host, .. }, wanted) = (self, &other.user);
        let settings = &view.cluster.settings;
        // From whichever host the lists give them their rights.
        let is_listed = |key| {
            let mut users = settings.list(key).iter().filter_map(|it| it.split('@').next());
            users.any(|it| it.trim_start_matches('+') == wanted.as_str())
        };
        let has_rights = wanted.as_str() == "root"
            || [Key::Managers, Key::Operators].into_iter().any(is_listed)
            || other.role(view) > Role::User
            // `ADMIN3 ALL` makes nobody special.
            || other.admin_level(view) > self.admin_level(view).min(Some(AdminLevel::Admin3));
        let why = if !settings.flag(Key::AllowProxyUser) {
            "the server's allow_proxy_user is off".into()
        } else if !self.is_on_submit_host(view) {
            format!("{host} is not in submit_hosts")
        } else if !self.passes_user_list(settings) {
            format!("{user}@{host} is not in the server's acl_users")
        } else if has_rights {
            format!("{wanted} is an administrator")
        } else {
            return Ok(());
        };
        Err(Code::BAD_USER
            .because(format!("a job of {user} cannot run as {wanted}, since {why}; drop -u")))
    }
}

/// From `ann@head,ben`: the entry for this server, else the one without a host.
fn listed_user<'a>(list: &'a str, server: &HostName) -> Option<&'a str> {
    let mut for_hosts = list.split(',').filter_map(|entry| entry.split_once('@'));
    let own = for_hosts.find(|(_, host)| server.is_same_host(&(*host).into()));
    own.map(|(user, _)| user)
        .or_else(|| list.split(',').find(|it| !it.is_empty() && !it.contains('@')))
}

/// The id of `-J`, if no job has or had it.
pub(super) fn unused_id(text: &str, view: &View) -> Result<JobId, Rejection> {
    let cluster = &view.cluster;
    let id = cluster.job_id(text).filter(|id| id.0 < JobId::LAST_NUMBER);
    let id =
        id.ok_or_else(|| Code::BAD_VALUE.because(format!("-J {text}: a job's id is a number")))?;
    if cluster.knows(id) || cluster.knows(id.as_array()) {
        let detail =
            format!("Job with id {} already exists, cannot set job id", cluster.full_id(id));
        return Err(Code::JOB_EXISTS.because(detail));
    }
    Ok(id)
}
