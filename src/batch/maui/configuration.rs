//! `showconfig` and `changeparam`.

use serde::{Deserialize, Serialize};

use super::{Asked, Instruction, Question};
use crate::batch::{Batch, Caller};
use crate::model::Timestamp;
use crate::policy::{AdminLevel, Parameter};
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
