//! What a site's maui.cfg and gres.conf say.

use std::collections::BTreeMap;

use super::{
    ControlPolicy, CredentialPolicy, FairsharePolicy, NodeSettings, PlacementPolicy,
    PriorityPolicy, RecordsPolicy, Standing, WhoReserves,
};
use crate::model::{ByHost, ConfigLine, GresName, HostName, Scope, UserName};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// What it was read from.
    pub lines: Vec<crate::syntax::maui_cfg::Line>,
    /// Each name of a class, a QOS or a partition, where it is written.
    pub mentions: Vec<(super::table::Mention, crate::syntax::values::Word)>,
    /// `SERVERHOST`.
    pub server_host: Option<HostName>,
    pub operation: super::OperationPolicy,
    pub attach: super::AttachPolicy,
    pub admins: BTreeMap<AdminLevel, Admins>,
    /// `NODECFG[name]`, in the order of first mention, with ranges written out.
    pub nodes: ByHost<NodeSettings>,
    /// `NODECFG[DEFAULT]`.
    pub default_node: NodeSettings,
    /// `NODECFG[GLOBAL] GRES`.
    pub floating: BTreeMap<GresName, GresCount>,
    pub gres_conf: super::GresConf,
    /// `GRESCFG`.
    pub gres: BTreeMap<GresName, GresRule>,
    pub node_match: NodeMatch,
    /// `SRCFG`, in the order of first mention.
    pub standing: Vec<Standing>,
    pub who_reserves: WhoReserves,
    pub credentials: CredentialPolicy,
    pub priority: PriorityPolicy,
    pub fairshare: FairsharePolicy,
    pub backfill: super::BackfillPolicy,
    pub placement: PlacementPolicy,
    pub control: ControlPolicy,
    pub records: RecordsPolicy,
}

/// Each level has the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum AdminLevel {
    Admin3,
    Admin2,
    Admin1,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admins {
    Everybody,
    Users(Vec<UserName>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GresCount {
    pub count: u64,
    pub origin: ConfigLine,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GresRule {
    /// `None` is AUTO.
    pub scope: Option<(Scope, ConfigLine)>,
    pub ignore: bool,
}

/// `JOBNODEMATCHPOLICY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeMatch {
    pub exact_node: bool,
    pub exact_proc: bool,
}

impl Policy {
    /// The highest level that names `user`.
    pub fn admin_level(&self, user: &UserName) -> Option<AdminLevel> {
        let names = |admins: &Admins| match admins {
            Admins::Everybody => true,
            Admins::Users(users) => users.contains(user),
        };
        self.admins.iter().rev().find(|(_, admins)| names(admins)).map(|(level, _)| *level)
    }

    /// A node's own settings, and DEFAULT's where it has none.
    pub fn node(&self, name: &HostName) -> NodeSettings {
        let default = &self.default_node;
        self.nodes.find(name).map_or_else(|| default.clone(), |own| own.or(default))
    }
}
