//! Dependencies as they are submitted and shown. `conditions` acts on them.

use std::collections::HashSet;

use itertools::Itertools;

use super::resources::bad_value;
use crate::model::{Cluster, Dependency, Hold, Job, JobId};
use crate::sched::View;
use crate::syntax::depend;
use crate::wire::{Code, Rejection};

fn invalid(detail: String) -> Rejection {
    Code::BAD_DEPENDENCY.because(detail)
}

/// The dependencies that `text` gives `job`.
pub fn read(text: &str, job: &Job, cluster: &Cluster) -> Result<Vec<Dependency>, Rejection> {
    let written = depend::parse(text).map_err(|reason| bad_value("depend", text, reason))?;
    let found: Vec<_> = written.into_iter().map(|it| look_up(it, cluster)).try_collect()?;
    let found = found.into_iter().unique().collect_vec();
    found.iter().try_for_each(|dependency| check(dependency, job, cluster))?;
    check_for_circle(&found, job.id, cluster)?;
    Ok(found)
}

/// The dependencies of `job` after qalter. A kind that is named replaces its like, or removes them
/// if it stands alone.
pub fn altered(text: &str, job: &Job, cluster: &Cluster) -> Result<Vec<Dependency>, Rejection> {
    let own = &job.description.dependencies;
    let is_removal = |item: &&str| item.is_empty() || own.iter().any(|it| it.kind() == *item);
    let (removals, rest): (Vec<_>, Vec<_>) = text.split(',').partition(is_removal);
    let new = if rest.is_empty() { Vec::new() } else { read(&rest.join(","), job, cluster)? };
    let stays = |old: &&Dependency| {
        let kind = old.kind();
        !(text.is_empty() || removals.contains(&&*kind) || new.iter().any(|it| it.kind() == kind))
    };
    Ok(own.iter().filter(stays).chain(&new).cloned().collect())
}

/// An array's number stands for the array, and a plain kind on an array for all of its members.
fn look_up(written: Dependency<String>, cluster: &Cluster) -> Result<Dependency, Rejection> {
    let find = |text: &str| {
        let id = cluster.job_id(text);
        let ids = id.into_iter().chain(id.filter(|id| id.index().is_none()).map(JobId::as_array));
        ids.into_iter().find(|id| cluster.knows(*id)).ok_or_else(|| {
            invalid(format!("this server has no job {text:?}, and no record of its end"))
        })
    };
    let array = |text: &str, count: Option<u32>| {
        let id = find(text)?;
        match (id.is_array(), cluster.member_count(id).all()) {
            (false, _) => Err(invalid(format!("job {id} is no array; leave out \"array\""))),
            (_, size) if count.is_some_and(|count| u64::from(count) > size) => {
                Err(invalid(format!("array {id} has only {size} members")))
            }
            _ => Ok(id),
        }
    };
    Ok(match written {
        Dependency::After(milestone, text) => match find(&text)? {
            id if id.is_array() => Dependency::AfterMembers(milestone, id, None),
            id => Dependency::After(milestone, id),
        },
        Dependency::Before(milestone, text) => Dependency::Before(milestone, find(&text)?),
        Dependency::AfterMembers(milestone, text, count) => {
            Dependency::AfterMembers(milestone, array(&text, count)?, count)
        }
        Dependency::BeforeMembers(milestone, text, count) => {
            Dependency::BeforeMembers(milestone, array(&text, count)?, count)
        }
        Dependency::On(count) => Dependency::On(count),
        Dependency::SyncCount { count, joined } => Dependency::SyncCount { count, joined },
        Dependency::SyncWith(text) => Dependency::SyncWith(find(&text)?),
    })
}

/// The kinds that change another job need it to be the same user's, and to be expecting that.
fn check(dependency: &Dependency, job: &Job, cluster: &Cluster) -> Result<(), Rejection> {
    let (other, needs) = match dependency {
        Dependency::After(..) | Dependency::AfterMembers(..) | Dependency::BeforeMembers(..) => {
            return Ok(());
        }
        _ if job.id != JobId(job.id.number()) => {
            let kind = dependency.kind();
            return Err(invalid(format!("an array cannot have {kind}; use the after kinds")));
        }
        Dependency::On(_) | Dependency::SyncCount { .. } => return Ok(()),
        Dependency::Before(_, other) => (other, "on:COUNT"),
        Dependency::SyncWith(other) => (other, "synccount:COUNT, with room in its set"),
    };
    let has_room = |it: &Dependency| {
        matches!(it, Dependency::SyncCount { count, joined }
            if joined.len() < *count as usize || joined.contains(&job.id))
    };
    let expects = |other: &Job| match dependency {
        Dependency::SyncWith(_) => other.description.dependencies.iter().any(has_room),
        _ => other.holds.contains(&Hold::Dependency),
    };
    match cluster.jobs.get(other).filter(|other| other.is_queued() && expects(other)) {
        None => {
            Err(invalid(format!("for {dependency}, job {other} must wait with depend={needs}")))
        }
        Some(found) if found.credentials.user != job.credentials.user => {
            Err(invalid(format!("for {dependency}, job {other} must be of the same user")))
        }
        Some(_) => Ok(()),
    }
}

fn check_for_circle(own: &[Dependency], id: JobId, cluster: &Cluster) -> Result<(), Rejection> {
    let awaited = |all: &[Dependency]| {
        let after = all
            .iter()
            .filter(|it| matches!(it, Dependency::After(..) | Dependency::AfterMembers(..)));
        after.filter_map(Dependency::subject).collect_vec()
    };
    let followers = own.iter().filter_map(|it| match it {
        Dependency::Before(_, other) => Some(*other),
        _ => None,
    });
    // Nothing can wait for a job that is only now submitted.
    let is_known = cluster.knows(id);
    let followers: HashSet<JobId> =
        followers.chain([id].into_iter().chain(id.array()).filter(|_| is_known)).collect();
    let (mut seen, mut open) = (HashSet::new(), awaited(own));
    while let Some(next) = open.pop().filter(|_| !followers.is_empty()) {
        if followers.contains(&next) || next.array().is_some_and(|it| followers.contains(&it)) {
            return Err(invalid(format!("job {next} would wait for itself")));
        }
        let job = cluster.job_or_pattern(next);
        if let Some(job) = job.filter(|job| job.is_queued() && seen.insert(next)) {
            open.extend(awaited(&job.description.dependencies));
        }
    }
    Ok(())
}

/// Torque's `depend`, which also names the jobs that wait for this one.
pub fn attribute(view: &View, job: &Job) -> Option<String> {
    let cluster = &view.cluster;
    let followers = view.dependents_of(job.id).filter(|id| id.index().is_none()).flat_map(|id| {
        let follower = cluster.job_or_pattern(id);
        let all = follower.filter(|it| it.is_queued()).map(|it| &it.description.dependencies);
        all.into_iter().flatten().filter_map(move |dependency| match dependency {
            Dependency::After(milestone, of) if *of == job.id => {
                Some(Dependency::Before(*milestone, id))
            }
            _ => None,
        })
    });
    let all = job.description.dependencies.iter().cloned().chain(followers).unique().collect_vec();
    let argument = |dependency: &Dependency| match dependency {
        Dependency::On(_) | Dependency::SyncCount { .. } => dependency.argument(),
        _ => format!("{}.{}", dependency.argument(), cluster.server),
    };
    let of_kind = |kind: String| {
        format!("{kind}:{}", all.iter().filter(|it| it.kind() == kind).map(argument).join(":"))
    };
    (!all.is_empty()).then(|| all.iter().map(Dependency::kind).unique().map(of_kind).join(","))
}
