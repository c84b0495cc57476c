//! Values by host name.

use std::collections::HashMap;
use std::ops::Deref;

use super::HostName;

/// A list in the order of first mention, looked up as [`HostName::is_same_host`] compares.
#[derive(Clone, Debug)]
pub struct ByHost<T> {
    entries: Vec<(HostName, T)>,
    by_short_name: HashMap<String, Vec<usize>>,
}

fn key(host: &HostName) -> String {
    host.short().to_ascii_lowercase()
}

impl<T> ByHost<T> {
    fn position(&self, host: &HostName) -> Option<usize> {
        let mut namesakes = self.by_short_name.get(&key(host))?.iter().copied();
        namesakes.find(|&at| self.entries[at].0.is_same_host(host))
    }

    pub fn find(&self, host: &HostName) -> Option<&T> {
        self.position(host).map(|at| &self.entries[at].1)
    }

    /// The value of `host`, which is `new()` if it had none.
    pub fn entry(&mut self, host: HostName, new: impl FnOnce() -> T) -> &mut T {
        let at = self.position(&host).unwrap_or_else(|| {
            self.by_short_name.entry(key(&host)).or_default().push(self.entries.len());
            self.entries.push((host, new()));
            self.entries.len() - 1
        });
        &mut self.entries[at].1
    }
}

impl<T> Default for ByHost<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), by_short_name: HashMap::new() }
    }
}

impl<T> Deref for ByHost<T> {
    type Target = [(HostName, T)];

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

/// Of two values for one host the first stays.
impl<T> FromIterator<(HostName, T)> for ByHost<T> {
    fn from_iter<I: IntoIterator<Item = (HostName, T)>>(entries: I) -> Self {
        let mut all = Self::default();
        for (host, value) in entries {
            all.entry(host, || value);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_found_with_or_without_its_domain() {
        let names = ["n1.a.org", "n1.b.org", "N2", "n2.a.org"];
        let hosts: ByHost<usize> = names.into_iter().map(HostName::from).zip(0..).collect();
        let find = |name: &str| hosts.find(&name.into()).copied();
        assert_eq!(hosts.len(), 3);
        assert_eq!([find("n1"), find("N1.b.org"), find("n2.c.org")], [Some(0), Some(1), Some(2)]);
        assert_eq!([find("n1.c.org"), find("n10")], [None, None]);
    }
}
