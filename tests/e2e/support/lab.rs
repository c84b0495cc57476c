//! Hosts on a private network, each a set of namespaces. It needs root.
//!
//! A host has its own processes, /tmp and /var/spool, and sees no cgroups. All share the lab's folder, and the accounts
//! `ann` and `ben`, which exist nowhere else.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread;

use tempfile::TempDir;

use super::{LANAI, QMGR, Shell, eventually, wait_until};

/// The first process of a host. The kernel kills all others when its stdin closes.
const BOOT: &str = r#"set -e
hostname "$1"
ip link set lo up
for file in etc/*; do mount --bind "$file" "/$file"; done
mount -t tmpfs -o mode=755 spool /var/spool
mount -t tmpfs tmp /tmp
mount -t tmpfs hidden /sys/fs/cgroup
mkdir "$PWD"
mount --no-canonicalize --bind . "$PWD"
echo up
cat
exit"#;

pub struct Lab {
    hosts: BTreeMap<String, Child>,
    outside: Shell,
    _folder: TempDir,
}

impl Lab {
    /// Makes `head` and these hosts. The site that `head` serves has this nodes file.
    pub fn new(others: &[&str], nodes: &str) -> Self {
        let folder = TempDir::with_prefix_in("e2e-", "/tmp").unwrap();
        let outside = Shell::new(folder.path());
        let names = [&["head"], others].concat();
        let address = |index: usize| format!("192.0.2.{}", index + 1);
        let table = names.iter().enumerate().map(|(i, name)| format!("{} {name}\n", address(i)));
        let given = outside.with("HOSTS", table.collect::<String>()).with("LANAI", LANAI);
        given.with("NODES", nodes).with("QMGR", QMGR).ok(r#"set -e
            umask 022; chmod 755 .; mkdir etc site logs bin; mkdir -m 777 work
            cp "$LANAI" bin/lanai; chmod 755 bin/lanai; bin/lanai link bin
            echo "127.0.0.1 localhost" >etc/hosts; echo "$HOSTS" >>etc/hosts
            printf '%s: files\n' passwd group hosts >etc/nsswitch.conf
            echo root:x:0:0::/root:/bin/sh >etc/passwd; echo root:x:0: >etc/group
            for user in ann:x:2001 ben:x:2002; do
                echo "$user:${user##*:}::$PWD/work:/bin/sh" >>etc/passwd; echo "$user:" >>etc/group
            done
            echo "PATH=\$PATH:$PWD/bin" >work/.profile
            echo "ADMIN1 root" >site/maui.cfg; echo "$NODES" >site/nodes; echo "$QMGR" >site/qmgr"#);

        let hosts = names.iter().map(|name| (name.to_string(), boot(&outside, name))).collect();
        let lab = Self { hosts, outside, _folder: folder };
        let head = lab.outside.through(&format!("nsenter --net -t {}", lab.hosts["head"].id()));
        head.ok("ip link add eth0 type bridge");
        for (index, name) in names.iter().enumerate() {
            if index > 0 {
                let pid = lab.hosts[*name].id();
                head.ok(&format!("ip link add port{index} type veth peer name eth0 netns {pid}"));
                head.ok(&format!("ip link set port{index} master eth0 up"));
            }
            let address = address(index);
            lab.on(name)
                .ok(&format!("ip address add {address}/24 dev eth0 && ip link set eth0 up"));
        }
        lab
    }

    pub fn folder(&self) -> &Path {
        &self.outside.folder
    }

    /// Root's shell on `host`, in a folder that all can write, with Lanai's commands.
    pub fn on(&self, host: &str) -> Shell {
        let (pid, work) = (self.hosts[host].id(), self.folder().join("work"));
        let spaces = format!("--net --mount --uts --pid=/proc/{pid}/ns/pid_for_children");
        let shell = Shell::new(&work).with_commands(&self.folder().join("bin"));
        // In the host's own /tmp, so that the machine's munged is never asked.
        let shell = shell.with("LANAI_MUNGE_SOCKET", "/tmp/munged.sock");
        shell.through(&format!("nsenter -t {pid} {spaces} env -C {}", work.display()))
    }

    /// Starts `line` in the background.
    pub fn start(&self, host: &str, line: &str) {
        self.on(host).ok(&format!("{line} >>../logs/{host} 2>&1 &"));
    }

    pub fn start_server(&self) {
        self.start("head", "lanai serve ../site");
        wait_until("the server answers", || self.on("head").run("qstat -B").code == 0);
    }

    /// Lanai's, with these lines in its configuration.
    pub fn start_mom(&self, node: &str, config: &str) {
        let write =
            "cd /var/spool; mkdir -p torque/mom_priv; printenv CONFIG >torque/mom_priv/config";
        self.on(node).with("CONFIG", format!("$usecp *:/tmp /tmp\n{config}")).ok(write);
        self.start(node, "lanai mom");
    }

    pub fn kill_server(&self) {
        let kill = "pid=$(cat /var/spool/lanai/server.pid); kill -9 $pid";
        self.on("head").ok(&format!("{kill}; while [ -e /proc/$pid ]; do sleep 0.01; done"));
    }

    /// Takes `host` off the network, or puts it back. Neither it nor its peers are told.
    pub fn plug(&self, host: &str, is_in: bool) {
        let port = self.on(host).ok("ip -o link show eth0 | grep -o '@if[0-9]*' | tr -dc 0-9");
        let name = format!("$(ip -o link | sed -n 's/^{port}: \\([^@]*\\)@.*/\\1/p')");
        let bridge = if is_in { "master eth0" } else { "nomaster" };
        self.on("head").ok(&format!("ip link set {name} {bridge}"));
    }

    pub fn wait_for_nodes(&self) {
        eventually(|| match self.on("head").ok("pbsnodes -l") {
            down if down.is_empty() => Ok(()),
            down => Err(format!("for the nodes:\n{down}")),
        });
    }
}

fn boot(outside: &Shell, name: &str) -> Child {
    let mut command = outside.command("unshare");
    command.args(["--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    command.args(["sh", "-c", BOOT, "boot", name]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut host = command.spawn().unwrap();
    let greeting = BufReader::new(host.stdout.take().unwrap()).lines().next();
    assert!(greeting.is_some(), "cannot make the host {name}; this test needs root and iproute2");
    host
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            for name in self.hosts.keys() {
                let logs = format!("tail -v -n 40 ../logs/{name} /var/spool/torque/mom_logs/*");
                println!("{}", self.on(name).run(&logs).stdout);
            }
        }
        for host in self.hosts.values_mut() {
            host.wait().unwrap();
        }
    }
}
