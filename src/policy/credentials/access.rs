//! Which QOS levels and partitions a job may use.

use std::collections::BTreeSet;

use crate::model::ConfigLine;

/// `QLIST` with `QDEF`, or `PLIST` with `PDEF`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessList<T> {
    /// `None` for all.
    pub names: Option<BTreeSet<T>>,
    pub default: Option<T>,
    pub mode: AccessMode,
    /// `None` for what the system has unasked.
    pub origin: Option<ConfigLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessMode {
    Union,
    /// `&`
    Intersection,
    /// `^`
    Alone,
}

impl<T> Default for AccessList<T> {
    fn default() -> Self {
        Self { names: Some(BTreeSet::new()), default: None, mode: AccessMode::Union, origin: None }
    }
}

impl<T: Ord> AccessList<T> {
    fn has(&self, name: &T) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(name))
    }

    pub fn is_empty(&self) -> bool {
        self.names.as_ref().is_some_and(BTreeSet::is_empty)
    }
}

/// The lists that decide for one job.
pub struct Access<'a, T> {
    /// From the user's to the system's.
    lists: [Option<&'a AccessList<T>>; 6],
    mode: AccessMode,
}

impl<'a, T: Ord + Clone> Access<'a, T> {
    /// `lists` go from the user's to the QOS's.
    pub(super) fn new(lists: [Option<&'a AccessList<T>>; 5], system: &'a AccessList<T>) -> Self {
        let [user, group, account, class, qos] = lists;
        let first = |mode| lists.into_iter().flatten().find(|list| list.mode == mode);
        if let Some(alone) = first(AccessMode::Alone) {
            let lists = [Some(alone), None, None, None, None, None];
            return Self { lists, mode: AccessMode::Alone };
        }
        let all = [user, group, account, class, qos, Some(system)];
        let narrowing = all.map(|list| list.filter(|list| list.mode == AccessMode::Intersection));
        match narrowing.iter().any(Option::is_some) {
            true => Self { lists: narrowing, mode: AccessMode::Intersection },
            false => Self { lists: all, mode: AccessMode::Union },
        }
    }

    fn lists(&self) -> impl Iterator<Item = &'a AccessList<T>> + use<'a, T> {
        self.lists.into_iter().flatten()
    }

    fn decides(&self, test: impl FnMut(&'a AccessList<T>) -> bool) -> bool {
        match self.mode {
            AccessMode::Intersection => self.lists().all(test),
            AccessMode::Union | AccessMode::Alone => self.lists().any(test),
        }
    }

    pub fn permits(&self, name: &T) -> bool {
        self.decides(|list| list.has(name))
    }

    /// `None` for all.
    pub fn permitted(&self) -> Option<BTreeSet<T>> {
        let named = self.lists().flat_map(|list| list.names.iter().flatten());
        (!self.decides(|list| list.names.is_none()))
            .then(|| named.filter(|name| self.permits(name)).cloned().collect())
    }

    pub fn origins(&self) -> Vec<ConfigLine> {
        self.lists().filter_map(|list| list.origin.clone()).collect()
    }
}
