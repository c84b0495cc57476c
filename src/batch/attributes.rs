//! The attributes that qmgr may set on the server and on queues, and how a change is applied.

use smol_str::SmolStr;

use super::gres::{Asks, SPELLINGS};
use super::resources::{self, ResourceList, bad_value};
use super::submission::checked_text;
use super::tasks::Tasks;
use crate::model::{Cluster, GpuMode, Key, QueueType, Seconds, Setting, Settings, Value};
use crate::policy::Policy;
use crate::sched::{Inventory, running_total};
use crate::syntax::{closest, quantity, request};
use crate::wire::{Attribute, Code, Operator, Rejection, list};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Flag,
    Number,
    Text,
    List,
    Resources,
    /// By the words of `qsub -L`.
    TaskWords,
    ReadOnly,
}

pub struct Table(&'static [(Kind, &'static str)]);

pub const SERVER: Table = Table(&[
    (
        Kind::Flag,
        "acl_group_sloppy acl_host_enable acl_logic_or acl_user_enable allow_node_submit \
         allow_proxy_user auto_node_np cgroup_per_task copy_on_rerun cray_enabled \
         disable_automatic_requeue disable_server_id_check display_job_server_suffix \
         dont_write_nodes_file down_on_error ghost_array_recovery interactive_jobs_can_roam \
         job_exclusive_on_use job_must_report job_nanny legacy_vmem moab_array_compatible \
         mom_job_sync no_mail_force node_pack note_append_on_error owner_purge pass_cpu_clock \
         poll_jobs query_other_jobs queue_centric_limits record_job_info record_job_script \
         scheduling use_jobs_subdirs",
    ),
    (
        Kind::Number,
        "accounting_keep_days automatic_requeue_exit_code clone_batch_delay clone_batch_size \
         credential_lifetime email_batch_seconds exit_code_canceled_job idle_slot_limit \
         job_force_cancel_time job_full_report_time job_log_file_max_size job_log_file_roll_depth \
         job_log_keep_days job_start_timeout job_stat_rate job_sync_timeout keep_completed \
         kill_delay lock_file_check_time lock_file_update_time log_events log_file_max_size \
         log_file_roll_depth log_keep_days log_level max_group_run max_job_array_size max_running \
         max_slot_limit max_threads max_user_queuable max_user_run min_threads next_job_number \
         node_check_rate node_ping_rate np_default nppcu scheduler_iteration system_cost \
         tcp_incoming_timeout tcp_timeout thread_idle_seconds timeout_for_job_delete \
         timeout_for_job_requeue",
    ),
    (
        Kind::Text,
        "checkpoint_dir comment default_gpu_mode default_node default_queue job_suffix_alias \
         lock_file mail_body_fmt mail_domain mail_from mail_subject_fmt node_suffix sched_version \
         sendmail_path server_name",
    ),
    (
        Kind::List,
        "acl_group_hosts acl_hosts acl_roots acl_user_hosts acl_users authorized_users extra_resc \
         gres_modifiers managers node_submit_exceptions operators submit_hosts tokens",
    ),
    (Kind::Resources, "resources_available resources_cost resources_default resources_max"),
    (
        Kind::ReadOnly,
        "net_counter pbs_version resources_assigned server_state state_count total_jobs",
    ),
]);

pub const QUEUE: Table = Table(&[
    (
        Kind::Flag,
        "acl_group_enable acl_group_sloppy acl_host_enable acl_logic_or acl_user_enable alt_router \
         enabled from_route_only ghost_queue is_transit restartable route_held_jobs \
         route_waiting_jobs started",
    ),
    (
        Kind::Number,
        "Priority checkpoint_min keep_completed kill_delay max_group_run max_queuable max_report \
         max_running max_user_queuable max_user_run rendezvous_retry reserved_expedite \
         reserved_sync route_lifetime route_retry_time",
    ),
    (
        Kind::Text,
        "checkpoint_defaults checkpoint_dir features_required queue_type required_login_property",
    ),
    (Kind::List, "acl_groups acl_hosts acl_users disallowed_types hostlist route_destinations"),
    (Kind::Resources, "resources_available resources_default resources_max resources_min"),
    (Kind::TaskWords, "req_information_default req_information_max req_information_min"),
    (Kind::ReadOnly, "mtime resources_assigned state_count total_jobs"),
]);

/// These tune the workings of Torque's daemon, or ask for what Lanai does anyway.
const NEEDLESS: &str = "clone_batch_delay clone_batch_size dont_write_nodes_file ghost_array_recovery \
    ghost_queue job_full_report_time job_nanny job_start_timeout job_stat_rate job_sync_timeout \
    lock_file_check_time lock_file_update_time log_events max_threads min_threads \
    moab_array_compatible node_ping_rate nppcu poll_jobs route_retry_time scheduler_iteration \
    tcp_incoming_timeout tcp_timeout thread_idle_seconds timeout_for_job_delete \
    timeout_for_job_requeue use_jobs_subdirs";

/// An attribute that is taken, and changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Idle {
    #[error("{0} is stored, but not in force")]
    NotInForce(&'static str),
    #[error("{0} is stored, but Lanai has no need of it")]
    Needless(&'static str),
    #[error("{0} is not in force, and is not kept")]
    Dropped(&'static str),
}

pub fn unknown_attribute<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Rejection {
    let advice = closest(name, known).map(|meant| format!("; did you mean {meant}?"));
    Code::UNKNOWN_ATTRIBUTE.because(format!("no attribute {name:?}{}", advice.unwrap_or_default()))
}

impl Table {
    fn rows(&self) -> impl Iterator<Item = (Kind, &'static str)> {
        self.0.iter().flat_map(|(kind, names)| names.split(' ').map(|name| (*kind, name)))
    }

    /// Sets, changes or unsets one attribute.
    pub fn apply(
        &self,
        settings: &mut Settings,
        change: &Attribute,
    ) -> Result<Option<Idle>, Rejection> {
        let (kind, name) = (self.rows().find(|(_, name)| name.eq_ignore_ascii_case(&change.name)))
            .ok_or_else(|| unknown_attribute(&change.name, self.rows().map(|(_, name)| name)))?;
        let resource = change.resource.as_deref().filter(|resource| !resource.is_empty());
        let is_target = |setting: &Setting| {
            setting.name == name
                && resource.is_none_or(|it| setting.resource.as_deref() == Some(it))
        };
        if kind == Kind::ReadOnly {
            return Err(Code::READ_ONLY.because(format!("the server works out {name} itself")));
        }
        if change.operator == Operator::Unset {
            settings.0.retain(|setting| !is_target(setting));
            return Ok(None);
        }
        let position = settings.0.iter().position(is_target);
        let old = position.map(|at| &settings.0[at].value);
        let value = new_value(kind, name, resource, old, change)?;
        let setting = Setting { name: name.into(), resource: resource.map(Into::into), value };
        let idle = self.idle(name, &setting);
        match position {
            Some(at) => settings.0[at] = setting,
            None => settings.0.push(setting),
        }
        settings.0.retain(|setting| setting.value != Value::List(Vec::new()));
        Ok(idle)
    }

    fn idle(&self, name: &'static str, setting: &Setting) -> Option<Idle> {
        let is_of_server = || self.rows().any(|(_, name)| name.parse() == Ok(Key::Managers));
        let idle = match (name.parse(), &setting.resource, &setting.value) {
            (Ok(Key::ResourcesMax | Key::ResourcesMin), Some(resource), Value::Text(value)) => {
                let is_number = resources::magnitude(resource, value).is_some();
                (!is_number && !SPELLINGS.contains(&resource.as_str()))
                    .then_some("a limit that is not a number")
            }
            (Ok(Key::ResourcesAvailable), Some(resource), Value::Text(value)) => {
                (running_total(resource, value).is_none())
                    .then_some("a total other than a number of nodect, ncpus, procct or mem")
            }
            (Ok(Key::AclHostEnable), _, Value::Flag(false)) if is_of_server() => {
                Some("acl_host_enable = False")
            }
            (Ok(Key::DownOnError), _, Value::Flag(false)) => Some("down_on_error = False"),
            (Ok(Key::Priority | Key::ExitCodeCanceledJob), ..) => None,
            (Ok(_), _, Value::Number(..0)) => Some("a number below 0"),
            (Ok(_), ..) => None,
            _ if name == "comment" => None,
            _ if NEEDLESS.split(' ').any(|it| it == name) => return Some(Idle::Needless(name)),
            _ => Some(name),
        };
        idle.map(Idle::NotInForce)
    }
}

fn new_value(
    kind: Kind,
    name: &str,
    resource: Option<&str>,
    old: Option<&Value>,
    change: &Attribute,
) -> Result<Value, Rejection> {
    let text = checked_text(change)?.trim();
    let bad = |reason: &str| bad_value(&change.full_name(), text, reason);
    let adds = matches!(change.operator, Operator::Add | Operator::AddOld);
    let relative = adds || change.operator == Operator::Subtract;
    match (kind, resource) {
        (Kind::List, None) => {
            let old = if let Some(Value::List(items)) = old { items.as_slice() } else { &[] };
            Ok(Value::List(edit_list(old, change)))
        }
        (Kind::Number, None) => {
            let given: i64 = text.parse().map_err(|_| bad("expected a whole number"))?;
            let old = if let Some(Value::Number(number)) = old { *number } else { 0 };
            let sum = if adds { old.saturating_add(given) } else { old.saturating_sub(given) };
            match if relative { sum } else { given } {
                ..0 if name.parse() == Ok(Key::KeepCompleted) => {
                    Err(bad("expected 0 or more seconds"))
                }
                number => Ok(Value::Number(number)),
            }
        }
        _ if relative => Err(bad("+= and -= work on lists and numbers; use =")),
        (Kind::Resources, Some(resource)) => resource_value(name, resource, text).map(Value::Text),
        (Kind::TaskWords, Some(_)) => Ok(Value::Text(text.into())),
        (Kind::TaskWords, None) => Err(bad(&format!("name a word of -L, as in {name}.lprocs"))),
        (_, None) if name.parse() == Ok(Key::DefaultGpuMode) && GpuMode::named(text).is_none() => {
            Err(bad("expected default, shared or exclusive_process"))
        }
        (_, None) if name.parse() == Ok(Key::FeaturesRequired) => {
            request::features(text).map(|_| Value::Text(text.into())).map_err(|why| bad(&why))
        }
        (Kind::Resources, None) => Err(bad(&format!("name a resource, as in {name}.walltime"))),
        (Kind::Flag, None) => {
            quantity::flag(text).map(Value::Flag).map_err(|_| bad("expected True or False"))
        }
        (_, None) if name.parse() == Ok(Key::QueueType) => {
            let starts = |kind: &QueueType| {
                kind.to_string().to_lowercase().starts_with(&text.to_lowercase())
            };
            let kind = [QueueType::Execution, QueueType::Route].into_iter().find(starts);
            let kind = kind.filter(|_| !text.is_empty());
            Ok(Value::Text(
                kind.ok_or_else(|| bad("expected Execution or Route"))?.to_string().into(),
            ))
        }
        (_, None) => Ok(Value::Text(text.into())),
        (_, Some(_)) => Err(bad(&format!("{name} has no resources"))),
    }
}

/// A default that cannot be read is refused here, or it would fail every job of the queue.
fn resource_value(list: &str, resource: &str, text: &str) -> Result<SmolStr, Rejection> {
    let value = resources::normalize(list, resource, text)?;
    let alone = ResourceList(vec![(resource.into(), value.clone())]);
    Asks::read(&alone, None)?;
    if list.parse() == Ok(Key::ResourcesDefault) {
        // Nodes may be added later, so only the form is judged.
        Tasks::read(&alone, &Inventory::new(&Cluster::new("".into()), &Policy::default()))?;
        if alone.duration("walltime") == Some(Seconds(0)) {
            return Err(bad_value(&format!("{list}.{resource}"), text, "unset it for no limit"));
        }
    }
    Ok(value)
}

/// `old` after `=`, `+=` or `-=` with a comma-separated value.
pub fn edit_list(old: &[SmolStr], change: &Attribute) -> Vec<SmolStr> {
    let given: Vec<SmolStr> =
        list::split(&change.value).iter().map(|it| it.to_string().trim().into()).collect();
    let others = old.iter().filter(|item| !given.contains(item)).cloned();
    match change.operator {
        Operator::Add | Operator::AddOld => others.chain(given.iter().cloned()).collect(),
        Operator::Subtract => others.collect(),
        Operator::Unset => Vec::new(),
        _ => given,
    }
}
