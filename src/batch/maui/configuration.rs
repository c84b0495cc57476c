//! `showconfig` and `changeparam`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::credentials::{DescribeCredentials, DescribedCredential};
use super::diagnose_reservations::day_names;
use super::system::{DescribeSystem, System};
use super::{Asked, Instruction, Question};
use crate::batch::{Batch, Caller};
use crate::model::{
    CredentialKind, Feature, PartitionName, ReservationName, ReservationRules, Seconds, Timestamp,
};
use crate::policy::{AdminLevel, Parameter, Period, Standing};
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct ListParameters {
    /// Only those whose names hold this.
    pub name: Option<String>,
}

impl Question for ListParameters {
    type Answer = Vec<Parameter>;

    fn answer(self, asked: &Asked) -> Result<Vec<Parameter>, Rejection> {
        asked.caller.require_admin(AdminLevel::Admin3, asked.view)?;
        let wanted = self.name.unwrap_or_default().to_uppercase();
        let mut parameters = asked.view.policy.parameters();
        // It holds keys.
        parameters.retain(|it| it.name.contains(&wanted) && it.name != "CLIENTCFG");
        if parameters.is_empty() {
            return Err(Code::UNKNOWN_ATTRIBUTE
                .because(format!("no parameter in force is named like {wanted}")));
        }
        Ok(parameters)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DescribeConfiguration;

/// What Maui's showconfig draws on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Configuration {
    pub parameters: Vec<Parameter>,
    pub system: System,
    pub partitions: Vec<PartitionName>,
    pub standing: Vec<StandingSettings>,
    pub classes: Vec<DescribedCredential>,
    pub qos: Vec<DescribedCredential>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StandingSettings {
    pub name: ReservationName,
    pub task_count: Option<u64>,
    pub tasks_per_node: Option<u64>,
    pub depth: u32,
    /// Start and end; zeros under another period.
    pub daily: [Seconds; 2],
    pub weekly: [Seconds; 2],
    /// Empty for all.
    pub days: Vec<String>,
    pub hosts: String,
    pub features: Vec<Feature>,
    pub rules: ReservationRules,
}

/// Where the daemon runs, and the paths that it really uses.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Premises {
    pub pid: u32,
    pub port: u16,
    pub site: PathBuf,
    pub maui_cfg: PathBuf,
    pub tools: PathBuf,
    pub logs: PathBuf,
    pub statistics: PathBuf,
    pub lock: PathBuf,
    pub store: PathBuf,
}

impl Question for DescribeConfiguration {
    type Answer = Configuration;

    fn answer(self, asked: &Asked) -> Result<Configuration, Rejection> {
        let credentials = |kind| DescribeCredentials { kind, name: None }.answer(asked);
        Ok(Configuration {
            parameters: ListParameters { name: None }.answer(asked)?,
            system: DescribeSystem.answer(asked)?,
            partitions: asked.view.inventory.partitions.clone(),
            standing: asked.view.policy.standing.iter().map(StandingSettings::of).collect(),
            classes: credentials(CredentialKind::Class)?.credentials,
            qos: credentials(CredentialKind::Qos)?.credentials,
        })
    }
}

impl StandingSettings {
    fn of(it: &Standing) -> Self {
        let unused = [Seconds(0); 2];
        let (daily, weekly, days) = match it.period {
            Period::Day { days, start, end } => ([start, end], unused, day_names(days)),
            Period::Week { start, end } => (unused, [start, end], Vec::new()),
            Period::Infinity => (unused, unused, Vec::new()),
        };
        Self {
            name: it.name.clone(),
            task_count: it.task_count,
            tasks_per_node: Some(it.task_step).filter(|step| *step > 1),
            depth: it.depth,
            daily,
            weekly,
            days,
            hosts: itertools::join(&it.hosts, " "),
            features: it.features.clone(),
            rules: (*it.rules).clone(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeParameter {
    /// As in maui.cfg.
    pub line: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reconfigured {
    pub warnings: Vec<String>,
}

impl Instruction for ChangeParameter {
    type Answer = Reconfigured;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        _: Timestamp,
    ) -> Result<Reconfigured, Rejection> {
        caller.require_admin(AdminLevel::Admin1, &batch.view)?;
        Ok(Reconfigured { warnings: batch.amend(self.line.trim())? })
    }
}
