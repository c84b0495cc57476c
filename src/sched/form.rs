//! What jobs have in common that differ only in their owners and their walltimes.

use std::sync::Arc;

use enumset::EnumSet;
use foldhash::HashMap;

use super::View;
use super::limits::Ask;
use super::priority::Figures;
use super::reservation::is_confined;
use crate::model::{Job, JobFlag, QueueName, Request, Seconds};
use crate::policy::Terms;

#[derive(Clone, Debug)]
pub struct Form {
    pub cores: u64,
    pub flags: EnumSet<JobFlag>,
    pub is_confined: bool,
    pub minds_the_network: bool,
    pub figures: Figures,
    pub ask: Ask,
}

/// Those seen so far, by number. They outlive a pass, since only the configuration changes them.
#[derive(Clone, Debug, Default)]
pub struct Forms {
    pub all: Vec<Form>,
    numbers: HashMap<(Request, QueueName, Arc<Terms>), u32>,
}

impl Forms {
    pub fn number(forms: &mut Arc<Self>, job: &Job, terms: Arc<Terms>, view: &View) -> u32 {
        let (request, inventory) = (&*job.request, &view.inventory);
        // All that the walltime decides of a job's demand is whether it may borrow kept cores.
        let walltime = Seconds(inventory.policy.gpus.lends_to(request).into());
        let key = (Request { walltime, ..request.clone() }, job.credentials.class.clone(), terms);
        if let Some(number) = forms.numbers.get(&key).filter(|_| view.takes_shortcuts()) {
            return *number;
        }
        let (Self { all, numbers }, terms) = (Arc::make_mut(forms), &key.2);
        let number = all.len() as u32;
        all.push(Form {
            cores: request.cores(),
            flags: terms.flags,
            is_confined: is_confined(terms),
            minds_the_network: super::topology::minds_the_network(request),
            figures: Figures::of(request, inventory),
            ask: Ask::of(request, inventory.access(request, terms), view),
        });
        numbers.insert(key, number);
        number
    }
}
