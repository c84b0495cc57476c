//! Choosing jobs by their attributes, for qselect and `qstat -u`.

use std::cmp::Ordering;
use std::sync::Arc;

use super::access::Caller;
use super::{holds, resources, status};
use crate::model::{Job, Timestamp};
use crate::sched::View;
use crate::syntax::quantity;
use crate::wire::{Attribute, Operator, Rejection};

pub fn select<'a>(
    view: &'a View,
    caller: &Caller,
    criteria: &[Attribute],
    now: Timestamp,
) -> Result<Vec<&'a Arc<Job>>, Rejection> {
    let is_queue =
        |criterion: &&Attribute| matches!(criterion.name.as_str(), "destination" | "queue");
    let queue = criteria.iter().find(is_queue).map(Attribute::text).unwrap_or_default();
    let mut jobs = status::jobs_named(view, caller, &queue)?;
    for criterion in criteria.iter().filter(|criterion| !is_queue(criterion)) {
        if let Some(resource) =
            criterion.resource.as_deref().filter(|_| criterion.name == "Resource_List")
        {
            resources::normalize(&criterion.name, resource, &criterion.text())?;
        }
        jobs.retain(|job| meets(view, job, criterion, now));
    }
    Ok(jobs)
}

fn meets(view: &View, job: &Job, criterion: &Attribute, now: Timestamp) -> bool {
    let given = criterion.text();
    let among = |found: bool| Some(if found { Ordering::Equal } else { Ordering::Less });
    let order = match criterion.name.as_str() {
        "User_List" => among(
            given.split(',').any(|it| it.split('@').next() == Some(job.credentials.user.as_str())),
        ),
        "job_state" => among(given.contains(status::state_letter(job))),
        "Rerunable" => among(quantity::flag(&given) == Ok(job.is_rerunnable())),
        "Hold_Types" => among(
            holds::parse(&given).is_ok_and(|it| holds::letters(&it) == holds::letters(&job.holds)),
        ),
        _ => {
            let object = status::job(view, job, std::slice::from_ref(criterion), now, || None);
            let number = |text: &str| match &criterion.resource {
                Some(resource) => resources::magnitude(resource, text).map(i128::from),
                None => text.parse().ok(),
            };
            Attribute::find(&object.attributes, &criterion.full_name()).map(|own| {
                let numbers = number(&own.text()).zip(number(&given));
                numbers
                    .map_or_else(|| own.value.cmp(&criterion.value), |(own, given)| own.cmp(&given))
            })
        }
    };
    match criterion.operator {
        Operator::NotEqual => order.is_none_or(Ordering::is_ne),
        Operator::AtLeast => order.is_some_and(Ordering::is_ge),
        Operator::Above => order.is_some_and(Ordering::is_gt),
        Operator::AtMost => order.is_some_and(Ordering::is_le),
        Operator::Below => order.is_some_and(Ordering::is_lt),
        _ => order.is_some_and(Ordering::is_eq),
    }
}
