//! Raw bytes: what stock clients were recorded to send, and what no client should.

use crate::support::{Sandbox, Wire, assert_contains, number, string};

/// The bodies of QueueJob from qsub 2.5.13 and 6.1.3, without the script's name and folders.
const OLD_JOB: &str = "+0+02+122+14+8Job_Name+0+4gres+02+282+13Resource_List+1+5nodes+71:ppn=2+0\
    2+322+13Resource_List+1+8walltime+800:10:00+02+222+13Resource_List+1+3mem+31gb+0\
    2+13+1x+02+10GRES:gpu@2+02+132+10Checkpoint+0+1u+02+132+10Hold_Types+0+1n+0\
    2+12+9Join_Path+0+1n+02+132+10Keep_Files+0+1n+02+142+11Mail_Points+0+1a+0\
    2+15+9Rerunable+0+4TRUE+0";
const NEW_JOB: &str = "+0+02+152+132+10Checkpoint+0+1u+02+132+10Hold_Types+0+1n+0\
    2+12+9Join_Path+0+1n+02+132+10Keep_Files+0+1n+02+142+11Mail_Points+0+1a+0\
    2+11+8Priority+0+10+02+15+9Rerunable+0+4TRUE+02+212+14fault_tolerant+0+5FALSE+0\
    2+12+9job_radix+0+10+02+14+8Job_Name+0+4gres+02+13+1x+02+10GRES:gpu@2+0\
    2+282+13Resource_List+1+5nodes+71:ppn=2+02+322+13Resource_List+1+8walltime+800:10:00+0\
    2+222+13Resource_List+1+3mem+31gb+0";
const CHUNK: usize = 65_536;

struct Client {
    cluster: Sandbox,
    user: String,
}

impl Client {
    fn new() -> Self {
        let cluster = Sandbox::start("", "g1 np=2 gpus=2");
        Self { user: string(cluster.ok("id -un").trim()), cluster }
    }

    /// Completes a recorded QueueJob with the test's own folder.
    fn job(&self, recorded: &str) -> String {
        let folder = self.cluster.folder.display();
        let list = format!("PBS_O_HOME={folder},PBS_O_WORKDIR={folder},B=two words");
        format!("{recorded}{}2+13Variable_List+0{}+0+0", number(list.len() + 15), string(&list))
    }

    fn chunks(&self, header: &str, id: &str, script: &str) -> Vec<String> {
        let chunks = script.as_bytes().chunks(CHUNK).map(|chunk| str::from_utf8(chunk).unwrap());
        let request = |(index, chunk): (usize, &str)| {
            let (index, length) = (number(index), number(chunk.len()));
            format!("{header}{}{index}+0{length}{}{}+0", self.user, string(id), string(chunk))
        };
        chunks.enumerate().map(request).collect()
    }

    /// Sends what qsub 6.1 does, short of its Disconnect.
    fn stream(&self, id: &str, script: &str) -> Wire {
        let mut wire = Wire::unix(&self.cluster);
        let queue_job = format!("+2+22+29{}{}", self.user, self.job(NEW_JOB));
        wire.expect(&queue_job, &format!("+2+2+0+0+2{}", string(id)));
        for chunk in self.chunks("+2+22+31", id, script) {
            wire.expect(&chunk, "+2+2+0+0+1");
        }
        wire
    }

    #[track_caller]
    fn assert_ran(&self, job: usize, size: usize) {
        self.cluster.wait_for(&job.to_string(), "C");
        assert_eq!(self.cluster.read(&format!("gres.o{job}")), format!("{size} two words 0,1\n"));
    }
}

/// A script of `size` bytes, whose last line shows that all of it came.
fn script(size: usize) -> String {
    let end = "\necho $(wc -c <$0) $B $CUDA_VISIBLE_DEVICES\n";
    format!("#!/bin/sh\n{}{end}", "#".repeat(size - end.len() - 10))
}

const SIZES: [usize; 4] = [100, CHUNK, CHUNK + 1, 3 * CHUNK];

#[test]
fn submissions_of_torque_2_5_run() {
    let client = Client::new();
    let user = &client.user;
    for (job, size) in SIZES.into_iter().enumerate() {
        let (mut wire, id) = (Wire::unix(&client.cluster), string(&format!("{job}.localhost")));
        wire.expect(&format!("+2+1+1{user}{}", client.job(OLD_JOB)), &format!("+2+1+0+0+2{id}"));
        for chunk in client.chunks("+2+1+3", "", &script(size)) {
            wire.expect(&chunk, "+2+1+0+0+1");
        }
        wire.expect(&format!("+2+1+4{user}{id}+0"), &format!("+2+1+0+0+3{id}"));
        wire.expect(&format!("+2+1+5{user}{id}+0"), &format!("+2+1+0+0+4{id}"));
        assert_eq!(wire.finish(format!("+2+12+59{user}")), "");
        client.assert_ran(job, size);
    }
}

#[test]
fn submissions_of_torque_6_1_run() {
    let client = Client::new();
    for (job, size) in SIZES.into_iter().enumerate() {
        let wire = client.stream(&format!("{job}.localhost"), &script(size));
        assert_eq!(wire.finish(format!("+2+22+59{}", client.user)), "");
        client.assert_ran(job, size);
    }
}

#[test]
fn a_script_that_may_be_incomplete_is_kept_but_held() {
    let client = Client::new();
    client.stream("0.localhost", &script(CHUNK)).finish("");
    let _open = client.stream("1.localhost", &script(CHUNK));
    client.cluster.crash("server.pid");
    for job in [0, 1] {
        let held = client.cluster.wait_for(&job.to_string(), "H");
        assert_contains(held["comment"].as_str().unwrap(), &["may be incomplete"]);
        client.cluster.ok(&format!("qrls {job}"));
        client.assert_ran(job, CHUNK);
    }
}

#[test]
fn a_submission_out_of_order_leaves_no_job() {
    let client = Client::new();
    let chunks = client.chunks("+2+22+31", "0.localhost", &script(3 * CHUNK));
    assert_contains(
        &Wire::unix(&client.cluster).finish(&chunks[0]),
        &["15004", "send QueueJob first"],
    );
    let skipped = client.stream("0.localhost", &script(CHUNK)).finish(&chunks[2]);
    assert_contains(&skipped, &["15004", "chunk 2 of the script came where 1 was due"]);
    let uncommitted = format!("+2+1+1{}{}", client.user, client.job(OLD_JOB));
    assert_contains(&Wire::unix(&client.cluster).finish(uncommitted), &["1.localhost"]);
    assert_eq!(client.cluster.ok("qstat"), "");
}

#[test]
fn a_malformed_packet_gets_an_error_that_names_the_fault() {
    let cluster = Sandbox::start("", "n1");
    let server = cluster.ok("cat $LANAI_HOME/server.pid");
    let packets: [(&[u8], _); 9] = [
        (b"GET / HTTP/1.0\r\n\r\n", "unexpected byte 'G'"),
        (b"+9+1", "unknown protocol 9"),
        (b"+2+7", "unknown protocol version 7"),
        (b"+2+22+99+3ann+0", "unknown request type 99"),
        (b"+2+22+19210+4000000000ann", "above the limit"),
        (b"+2+22+19-3ann", "out of range"),
        (b"+2+22+19+2\xff\xfe+0+0+0", "not UTF-8"),
        (b"+2+22+19+3ann+0210+4000000000", "above the limit"),
        (b"+2+22+19+9ann", "ends inside its user"),
    ];
    for (packet, fault) in packets {
        for wire in [Wire::unix(&cluster), Wire::tcp(&cluster)] {
            let reply = wire.finish(packet);
            assert!(reply.starts_with("+2+25+150") && reply.contains(fault), "{fault}: {reply}");
        }
    }
    let _silent = [Wire::unix(&cluster), Wire::tcp(&cluster)];
    assert_eq!(cluster.run_job("", "echo still here"), "still here\n");
    assert_eq!(cluster.ok("cat $LANAI_HOME/server.pid"), server);
}

#[test]
fn a_request_in_anothers_name_is_refused() {
    let client = Client::new();
    let forged = format!("+2+1+1+6daemon{}", client.job(OLD_JOB));
    assert_contains(&Wire::unix(&client.cluster).finish(forged), &["15021", "\"daemon\""]);
}

#[test]
fn a_tcp_connection_that_root_has_not_vouched_for_can_do_nothing() {
    let Client { cluster, user } = Client::new();
    let id = cluster.submit("", "sleep 600");
    cluster.wait_for(&id, "R");
    let unvouched = Wire::tcp(&cluster);
    let vouch = format!("+2+22+49{user}{}+0", number(unvouched.port().into()));
    assert_contains(&Wire::tcp(&cluster).finish(vouch), &["15021", "privileged port"]);
    let delete = format!("+2+2+6{user}+1+2{}+0+0", string(&id));
    assert_contains(&unvouched.finish(delete), &["15021", "nobody has vouched"]);
    let obituary = format!("+2+22+56+7pbs_mom{}+0+0+0", string(&id));
    assert_contains(&Wire::tcp(&cluster).finish(obituary), &["15010"]);
    let status = "+4+3+45+150025+15003+7node=g12+11END_OF_LINE";
    assert_eq!(Wire::tcp(&cluster).finish(status), "+4+3+45+15010");
    assert_eq!(cluster.job(&id)["job_state"], "R");
}

#[test]
fn a_mom_ignores_what_is_meant_for_an_earlier_run_or_has_been_overtaken() {
    let cluster = Sandbox::start("", "n1");
    let id = cluster.submit("-d .", &format!("echo >ready; {}", crate::support::AWAIT_GO));
    cluster.wait_for_line("ready");
    let signal = |stamp: &str, signal: &str| {
        let user = string(&format!("PBS_Server/{stamp}"));
        Wire::mom(&cluster, "n1").finish(format!(
            "+2+22+18{user}{}{}+0",
            string(&id),
            string(signal)
        ))
    };
    assert_contains(&signal("0.0", "SIGKILL"), &["15001"]);
    assert_eq!([signal("1.2", "resume"), signal("1.1", "suspend")], ["+2+2+0+0+1"; 2]);
    cluster.ok("touch go");
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "0");
}

#[test]
fn no_part_of_a_script_runs_whose_job_was_deleted_while_it_arrived() {
    let client = Client::new();
    let chunks = client.chunks("+2+22+31", "0.localhost", &script(2 * CHUNK));
    let wire = client.stream("0.localhost", &script(CHUNK));
    client.cluster.ok("qdel 0");
    assert_contains(&wire.finish(&chunks[1]), &["deleted while it arrived"]);
    client.cluster.run("qrerun 0").refused(192, &["its script was not kept"]);
}
