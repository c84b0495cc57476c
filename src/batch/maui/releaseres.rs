//! Ending a reservation before its time.

use serde::{Deserialize, Serialize};

use super::Instruction;
use crate::batch::access::refused;
use crate::batch::{Batch, Caller};
use crate::model::{Credential, ReservationName, ReservationRules, Timestamp};
use crate::policy::AdminLevel;
use crate::sched::lay_reservations;
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct ReleaseReservation {
    pub name: ReservationName,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Released {
    pub name: ReservationName,
    /// For an instance of a standing reservation: until when it is left out.
    pub until: Option<Timestamp>,
}

impl Instruction for ReleaseReservation {
    type Answer = Released;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Released, Rejection> {
        let (name, view) = (self.name, batch.view().clone());
        let permit = |rules: &ReservationRules, made_it: bool| {
            let owns = made_it || rules.owner == Some(Credential::User(caller.user.clone()));
            (owns || caller.is_admin(AdminLevel::Admin2, &view)).then_some(()).ok_or_else(|| {
                refused(&format!(
                    "user {} is not authorized to release reservation '{name}'; this takes its \
                     owner, or ADMIN2 in maui.cfg",
                    caller.user
                ))
            })
        };
        let administrative = &view.cluster.reservations.administrative;
        if let Some(it) = administrative.iter().find(|it| it.name() == name) {
            permit(&it.rules, it.user == caller.user)?;
            batch.release_administrative(&name);
            return Ok(Released { name, until: None });
        }
        let laid = lay_reservations(&view, now);
        let Some(instance) = laid.iter().find(|it| it.name == name) else {
            let help = match laid.iter().find(|it| it.base == name) {
                Some(it) => format!("did you mean {}?", it.name),
                None if view.cluster.find_job(name.as_str()).is_some() => {
                    "that is a job, which sethold keeps from getting a reservation".into()
                }
                None => "showres lists them".into(),
            };
            return Err(
                Code::BAD_VALUE.because(format!("cannot locate reservation '{name}'; {help}"))
            );
        };
        permit(&instance.rules, false)?;
        Ok(Released { until: Some(batch.release_instance(instance, now)), name })
    }
}
