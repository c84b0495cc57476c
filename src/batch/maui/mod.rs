//! The server's side of Maui's commands, one file each.
//!
//! A command sends a [`Message`] as JSON inside a batch request, so it is authenticated like any
//! other. A [`Question`] is answered from the published view; an [`Instruction`] changes the state.
//! The answers are plain data, and are what `--json` prints.

pub mod blocked;
pub mod checkjob;
pub mod checknode;
pub mod claim;
pub mod configuration;
pub mod credentials;
pub mod diagnose_jobs;
pub mod diagnose_reservations;
mod expression;
pub mod figures;
pub mod holds;
pub mod mjobctl;
pub mod nodes;
pub mod priorities;
mod progress;
pub mod releaseres;
pub mod runjob;
pub mod schedctl;
pub mod setqos;
pub mod setres;
pub mod setspri;
pub mod shares;
pub mod showbf;
pub mod showgres;
pub mod showgrid;
pub mod showq;
pub mod showres;
pub mod showstart;
pub mod showstats;
pub mod system;

pub use expression::jobs_matching;
pub use progress::{Progress, Reason};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::access::refused;
use super::{Batch, Caller};
use crate::model::{PartitionName, Timestamp};
use crate::policy::AdminLevel;
use crate::sched::View;
use crate::wire::{Code, Rejection};

/// How a refusal ends to which the command adds its own name.
pub const NOT_AUTHORIZED: &str = "is not authorized";

pub trait Question: Into<Message> {
    type Answer: Serialize + DeserializeOwned;

    fn answer(self, asked: &Asked) -> Result<Self::Answer, Rejection>;
}

pub trait Instruction: Into<Message> {
    type Answer: Serialize + DeserializeOwned;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Self::Answer, Rejection>;
}

/// By whom and when a question is asked.
pub struct Asked<'a> {
    pub view: &'a View,
    pub caller: &'a Caller,
    pub now: Timestamp,
}

impl Asked<'_> {
    /// `refusal` is in Maui's words, which differ from command to command.
    fn require(&self, level: AdminLevel, refusal: &str) -> Result<(), Rejection> {
        self.caller.require_admin_or_say(level, self.view, refusal)
    }
}

/// The partition that a command's option names; `None` for all.
fn check_partition<'a>(
    name: Option<&str>,
    view: &'a View,
) -> Result<Option<&'a PartitionName>, Rejection> {
    let Some(name) = name.filter(|name| *name != "ALL") else { return Ok(None) };
    let known = &view.inventory.partitions;
    known.iter().find(|it| it.as_str() == name).map(Some).ok_or_else(|| {
        let known = itertools::join(known, ", ");
        Code::BAD_VALUE
            .because(format!("cannot locate partition '{name}'; the partitions are: {known}"))
    })
}

impl Caller {
    pub fn is_admin(&self, level: AdminLevel, view: &View) -> bool {
        self.admin_level(view) >= Some(level)
    }

    pub fn require_admin(&self, level: AdminLevel, view: &View) -> Result<(), Rejection> {
        self.require_admin_or_say(level, view, &format!("user '{}' {NOT_AUTHORIZED}", self.user))
    }

    fn require_admin_or_say(
        &self,
        level: AdminLevel,
        view: &View,
        refusal: &str,
    ) -> Result<(), Rejection> {
        let detail = || {
            let cause = if view.policy.admin_level(&self.user) >= Some(level) {
                format!("{} is not in ADMINHOSTS", self.host)
            } else {
                format!("this takes {level}")
            };
            format!("{refusal}; {cause} in maui.cfg")
        };
        self.is_admin(level, view).then_some(()).ok_or_else(|| refused(&detail()))
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Question(AnyQuestion),
    Instruction(AnyInstruction),
    Daemon(DaemonRequest),
    /// The daemon answers with its [`configuration::Premises`].
    Locate,
    /// The daemon answers with its [`figures::Figures`].
    Measure,
}

/// What only the daemon can do. The answer is a [`configuration::Reconfigured`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DaemonRequest {
    Reload,
    Stop,
}

impl Message {
    pub fn read(json: &str) -> Result<Self, Rejection> {
        serde_json::from_str(json).map_err(|error| {
            Code::INVALID_REQUEST
                .because(format!("{error}; are the command and the server of one version?"))
        })
    }
}

pub fn to_json(answer: impl Serialize) -> Result<String, Rejection> {
    serde_json::to_string(&answer).map_err(|error| Code::SYSTEM.because(error))
}

/// Declares the enum of all messages of one kind, and the method that dispatches on it.
macro_rules! messages {
    ($any:ident as $kind:ident, $method:ident $parameters:tt $arguments:tt, $($variant:ident($message:ty),)*) => {
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $any {
            $($variant($message),)*
        }

        $(impl From<$message> for Message {
            fn from(message: $message) -> Self {
                Self::$kind($any::$variant(message))
            }
        })*

        messages!(@dispatch $any, $method $parameters $arguments, $($variant)*);
    };
    (@dispatch $any:ident, $method:ident($($parameter:tt)*) $arguments:tt, $($variant:ident)*) => {
        impl $any {
            /// The answer as JSON.
            pub fn $method(self, $($parameter)*) -> Result<String, Rejection> {
                match self {
                    $(Self::$variant(message) => to_json(message.$method $arguments?),)*
                }
            }
        }
    };
}

messages! {
    AnyQuestion as Question, answer(asked: &Asked) (asked),
    ListBlocked(blocked::ListBlocked),
    DescribeCredentials(credentials::DescribeCredentials),
    ListHolds(holds::ListHolds),
    QueryJobs(mjobctl::QueryJobs),
    ListFindings(super::attach::watch::ListFindings),
    DescribeSystem(system::DescribeSystem),
    DiagnoseJobs(diagnose_jobs::DiagnoseJobs),
    CheckJob(checkjob::CheckJob),
    CheckNode(checknode::CheckNode),
    ListGres(showgres::ListGres),
    ListNodes(nodes::ListNodes),
    ShowState(nodes::ShowState),
    ListReservations(showres::ListReservations),
    ListJobs(showq::ListJobs),
    SchedulerStatistics(showstats::SchedulerStatistics),
    CredentialStatistics(showstats::CredentialStatistics),
    NodeStatistics(showstats::NodeStatistics),
    GridStatistics(showgrid::GridStatistics),
    ListParameters(configuration::ListParameters),
    DescribeConfiguration(configuration::DescribeConfiguration),
    EstimateStart(showstart::EstimateStart),
    ListPriorities(priorities::ListPriorities),
    ListShares(shares::ListShares),
    FindWindows(showbf::FindWindows),
    DiagnoseReservations(diagnose_reservations::DiagnoseReservations),
}

messages! {
    AnyInstruction as Instruction, carry_out(batch: &mut Batch, caller: &Caller, now: Timestamp) (batch, caller, now),
    ChangeParameter(configuration::ChangeParameter),
    RunJob(runjob::RunJob),
    ResetStatistics(showstats::ResetStatistics),
    Schedctl(schedctl::Schedctl),
    SetQos(setqos::SetQos),
    AdjustHolds(holds::AdjustHolds),
    ControlJobs(mjobctl::ControlJobs),
    SetPriority(setspri::SetPriority),
    SetReservation(Box<setres::SetReservation>),
    ReleaseReservation(releaseres::ReleaseReservation),
}
