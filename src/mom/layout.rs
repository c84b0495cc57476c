//! The node's sockets, NUMA nodes and cores, as `momctl -l` shows them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::Machine;
use super::status::Gauges;

/// The threads of each core, by socket and NUMA node.
type Sockets = BTreeMap<u32, BTreeMap<u32, BTreeMap<u32, usize>>>;

pub fn text(machine: Machine) -> String {
    let whole = Gauges::read(machine).map_or(0, |gauges| gauges.physical.kb());
    let system = Path::new("/sys/devices/system");
    match machine {
        Machine::Real { .. } => shown(&sockets(system), whole, |chip| memory(system, chip)),
        Machine::Sandbox { cores, .. } => {
            let cores = (0..cores).map(|core| (core, 1)).collect();
            shown(&[(0, [(0, cores)].into())].into(), whole, |_| None)
        }
    }
}

/// The numbers of the entries `PREFIX0`, `PREFIX1` and so on.
fn numbered(folder: &Path, prefix: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()).collect()
}

fn sockets(system: &Path) -> Sockets {
    let mut sockets = Sockets::new();
    for cpu in numbered(&system.join("cpu"), "cpu") {
        let folder = system.join(format!("cpu/cpu{cpu}"));
        let number =
            |name| fs::read_to_string(folder.join("topology").join(name)).ok()?.trim().parse().ok();
        // A CPU that is offline has no topology.
        let Some(core) = number("core_id") else { continue };
        let (socket, chip) = (number("physical_package_id"), numbered(&folder, "node").pop());
        let cores =
            sockets.entry(socket.unwrap_or(0)).or_default().entry(chip.unwrap_or(0)).or_default();
        *cores.entry(core).or_default() += 1;
    }
    sockets
}

/// In kilobytes.
fn memory(system: &Path, chip: u32) -> Option<u64> {
    let text = fs::read_to_string(system.join(format!("node/node{chip}/meminfo"))).ok()?;
    text.split_once("MemTotal:")?.1.split_whitespace().next()?.parse().ok()
}

/// A kernel without NUMA has one node, with the `whole` memory.
fn shown(sockets: &Sockets, whole: u64, memory: impl Fn(u32) -> Option<u64>) -> String {
    let memory = |chip: &u32| memory(*chip).unwrap_or(whole);
    let mut text = format!("Machine ({whole}KB)\n");
    for (socket, chips) in sockets {
        text += &format!("  Socket {socket} ({}KB)\n", chips.keys().map(memory).sum::<u64>());
        for (chip, cores) in chips {
            text += &format!("    Chip {chip} ({}KB)\n", memory(chip));
            text.extend(
                cores
                    .iter()
                    .map(|(core, threads)| format!("      Core {core} ({threads} threads)\n")),
            );
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_counted_for_their_cores() {
        let top = tempfile::tempdir().unwrap();
        let write = |path: String, text: String| {
            fs::create_dir_all(top.path().join(&path).parent().unwrap()).unwrap();
            fs::write(top.path().join(path), text).unwrap();
        };
        for (cpu, socket) in [0, 1, 0].into_iter().enumerate() {
            write(format!("cpu/cpu{cpu}/topology/core_id"), "4\n".into());
            write(format!("cpu/cpu{cpu}/topology/physical_package_id"), format!("{socket}\n"));
            write(format!("cpu/cpu{cpu}/node{socket}"), String::new());
            write(
                format!("node/node{socket}/meminfo"),
                format!("Node {socket} MemTotal:  50 kB\n"),
            );
        }
        write("cpu/cpu3/online".into(), "0\n".into());
        assert_eq!(
            shown(&sockets(top.path()), 100, |chip| memory(top.path(), chip)),
            "Machine (100KB)
  Socket 0 (50KB)
    Chip 0 (50KB)
      Core 4 (2 threads)
  Socket 1 (50KB)
    Chip 1 (50KB)
      Core 4 (1 threads)
"
        );
    }
}
