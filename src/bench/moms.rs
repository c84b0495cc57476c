//! Stand-ins for a cluster's moms. They speak over TCP, each from a loopback address of its own,
//! and take any job without running it. Their ports are Torque's, so they need a private network.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use socket2::{Domain, Socket, Type};

use crate::model::{Cluster, HostName, MomPorts};
use crate::net::SERVER_PORT;
use crate::wire::{
    Answer, Body, Code, JobAction, JobReport, Message, NodeMessage, NodeStatus, Reply, Request,
    StatusReceipt,
};

const FIRST_ADDRESS: u32 = Ipv4Addr::new(127, 1, 0, 1).to_bits();

#[derive(Clone)]
pub struct Moms(Arc<Shared>);

struct Shared {
    moms: Vec<Mom>,
    gigabytes: u64,
    calls: AtomicU16,
    introductions: AtomicUsize,
    starts: AtomicUsize,
}

struct Mom {
    name: HostName,
    address: Ipv4Addr,
    /// The jobs of which it is the first host.
    jobs: Mutex<BTreeSet<String>>,
}

impl Mom {
    fn jobs(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Moms {
    pub(super) fn of(cluster: &Cluster, gigabytes: u64) -> Self {
        let moms = cluster.nodes.iter().zip(FIRST_ADDRESS..).map(|(node, address)| {
            let (name, here) = (node.name().clone(), cluster.running_on(node.name()));
            let own = here.filter(|(_, run)| run.allocation.first_host() == Some(&name));
            let jobs = Mutex::new(own.map(|(job, _)| cluster.full_id(job.id)).collect());
            Mom { name, address: address.into(), jobs }
        });
        let (calls, introductions, starts) = <_>::default();
        Self(Arc::new(Shared { moms: moms.collect(), gigabytes, calls, introductions, starts }))
    }

    pub fn hosts_file(&self) -> String {
        let nodes = self.0.moms.iter().map(|mom| format!("{} {}\n", mom.address, mom.name));
        ["127.0.0.1 localhost head\n".into()].into_iter().chain(nodes).collect()
    }

    /// Answers the server from now on.
    pub fn listen(&self) -> io::Result<()> {
        let MomPorts { service, manager } = MomPorts::default();
        self.serve(service, Self::take_jobs)?;
        self.serve(manager, |moms, mut stream| {
            io::copy(&mut stream, &mut io::sink())?;
            moms.0.introductions.fetch_add(1, Ordering::Relaxed);
            Ok(())
        })
    }

    /// Whether each has been sent the list of all.
    pub fn are_introduced(&self) -> bool {
        self.0.introductions.load(Ordering::Relaxed) >= self.0.moms.len()
    }

    /// How many jobs they have been given.
    pub fn starts(&self) -> usize {
        self.0.starts.load(Ordering::Relaxed)
    }

    fn serve(&self, port: u16, talk: fn(&Self, TcpStream) -> anyhow::Result<()>) -> io::Result<()> {
        let (moms, listener) = (self.clone(), TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?);
        // A call that fails is the server's to notice.
        thread::spawn(move || listener.incoming().flatten().for_each(|it| drop(talk(&moms, it))));
        Ok(())
    }

    fn take_jobs(&self, stream: TcpStream) -> anyhow::Result<()> {
        let called = stream.local_addr()?.ip();
        let mom = self.0.moms.iter().find(|mom| mom.address == called).context("no such node")?;
        let mut stream = BufReader::new(stream);
        loop {
            let Request { version, body, .. } = Request::decode(&mut stream)?;
            let answer = match body {
                Body::Disconnect => return Ok(()),
                Body::QueueJob { job, .. } => Answer::Queued(job),
                Body::Job(JobAction::Commit, job) => {
                    mom.jobs().insert(job);
                    self.0.starts.fetch_add(1, Ordering::Relaxed);
                    Answer::Done
                }
                _ => Answer::Done,
            };
            stream.get_mut().write_all(&Reply::new(version, Ok(answer)).encode())?;
        }
    }

    /// Each reports once, evenly over `span`.
    pub fn report_all(&self, span: Duration) -> anyhow::Result<()> {
        self.report_part(0, 1, span)
    }

    /// The same for one of so many `parts` of them.
    pub fn report_part(&self, part: usize, parts: usize, span: Duration) -> anyhow::Result<()> {
        let (began, moms) = (Instant::now(), self.0.moms.iter().skip(part).step_by(parts));
        let pause = span / u32::try_from(moms.len())?;
        for (mom, count) in moms.zip(1..) {
            let StatusReceipt(code) = self.call(mom, &self.status(mom)?)?;
            ensure!(code == Code::OK, "the report of {} is refused with {}", mom.name, code.0);
            thread::sleep((pause * count).saturating_sub(began.elapsed()));
        }
        Ok(())
    }

    /// As long as a real one, and with other readings each time.
    fn status(&self, mom: &Mom) -> anyhow::Result<NodeMessage> {
        let reading = || Some(fastrand::u32(1..600).to_string());
        let usage = || JobReport {
            lanai_start: None,
            cput: reading(),
            mem: reading(),
            vmem: reading(),
            walltime: reading(),
            session_id: Some("4711".into()),
        };
        let jobs: BTreeMap<_, _> = mom.jobs().iter().map(|id| (id.clone(), usage())).collect();
        let (name, all) = (&mom.name, self.0.gigabytes << 20);
        let items = [
            format!("node={name}"),
            format!("uname=Linux {name} 6.1.0-40-amd64 #1 SMP PREEMPT_DYNAMIC x86_64"),
            format!("nsessions={}", jobs.len()),
            format!("nusers={}", jobs.len()),
            format!("totmem={all}kb"),
            format!("availmem={}kb", fastrand::u64(all / 4..all)),
            format!("physmem={all}kb"),
            format!("loadave={:.2}", 64.0 * fastrand::f64()),
            format!("netload={}", fastrand::u64(..1 << 40)),
            format!("jobs={}", serde_json::to_string(&jobs)?),
        ];
        let fixed = ["ncpus=64", "gres=", "state=free", "varattr= ", "version=6.1.3", "lanai=1"];
        let items = items.into_iter().chain(fixed.map(Into::into)).collect();
        Ok(NodeMessage::Status(NodeStatus { ports: MomPorts::default(), items }))
    }

    /// Sends the obituary of some job.
    pub fn end_a_job(&self) -> anyhow::Result<()> {
        let mut moms = self.0.moms.iter().cycle().skip(fastrand::usize(..self.0.moms.len()));
        let found = moms.by_ref().take(self.0.moms.len()).find(|mom| !mom.jobs().is_empty());
        let mom = found.context("no job runs")?;
        let job = mom.jobs().first().cloned().context("the job has gone")?;
        let obituary = Body::Obituary { job: job.clone(), exit_status: 0, attributes: Vec::new() };
        self.call::<Reply>(mom, &Request::new("pbs_mom", obituary))?.into_result()?;
        mom.jobs().remove(&job);
        Ok(())
    }

    fn call<A: Message>(&self, mom: &Mom, message: &impl Message) -> anyhow::Result<A> {
        let privileged = 512 + self.0.calls.fetch_add(1, Ordering::Relaxed) % 512;
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::new(IpAddr::V4(mom.address), privileged).into())?;
        socket.connect(&SocketAddr::from((Ipv4Addr::LOCALHOST, SERVER_PORT)).into())?;
        (&socket).write_all(&message.encode())?;
        Ok(A::decode(&mut BufReader::new(socket))?)
    }
}
