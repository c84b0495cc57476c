use std::fs;
use std::io::{BufReader, Write};
use std::os::unix::net::UnixListener;
use std::thread;

use bstr::{BString, ByteSlice};
use itertools::Itertools;

use super::*;
use crate::net::Endpoint;
use crate::wire::{Attribute, Code, Message, Rejection, Reply, Request, SCRIPT_CHUNK, list};

#[derive(Parser)]
struct Typed {
    #[command(flatten)]
    args: Args,
}

fn typed(line: &str) -> Args {
    Typed::try_parse_from(shlex::split(&format!("qsub {line}")).unwrap()).unwrap().args
}

fn origin(folder: &Path) -> Origin {
    let environment = [
        ("HOME", &b"/home/carol"[..]),
        ("ODD", b"a,\"b\"\n\\\xff"),
        ("PBS_O_INITDIR", b"/of/another/job"),
    ];
    let environment = environment.map(|(name, value)| (name.into(), value.into())).into();
    Origin::new("head".into(), folder.into(), environment)
}

struct Sent {
    attributes: Vec<Attribute>,
    messages: String,
}

impl Sent {
    fn from(folder: &Path, script: &str, command_line: &str) -> Self {
        let origin = origin(folder);
        let script = Script::from_reader(Path::new("job.sh"), script.as_bytes()).unwrap();
        let mut draft = Draft::new(&origin, &script.job_name, command_line.as_bytes());
        let mut messages = apply_directives(&mut draft, &script, "#PBS").iter().join("\n");
        messages.extend(draft.apply(&typed(command_line).options, Level::CommandLine).err());
        Self { attributes: draft.into_attributes(Some(&"head".into())), messages }
    }

    fn get(&self, name: &str) -> String {
        Attribute::find(&self.attributes, name).map_or("(none)".into(), |it| it.text().into())
    }

    fn variable(&self, wanted: &str) -> Option<BString> {
        let all = list::split(&Attribute::find(&self.attributes, "Variable_List")?.value);
        let mut pairs = all.iter().map(|item| list::variable(item));
        pairs.find(|(name, _)| name.as_bstr() == wanted).map(|(_, value)| value.into())
    }
}

fn sent(script: &str, command_line: &str) -> Sent {
    Sent::from(Path::new("/work"), script, command_line)
}

#[test]
fn the_attributes_are_those_of_torques_qsub() {
    let job = sent("date", "-N gres -l nodes=1:ppn=2,mem=1gb -W x=GRES:gpu@2 job.sh");
    let shown = job.attributes.iter().map(|it| format!("{}={}", it.full_name(), it.text()));
    assert_eq!(
        shown.collect_vec(),
        [
            "Checkpoint=u",
            "Hold_Types=n",
            "Join_Path=n",
            "Keep_Files=n",
            "Mail_Points=a",
            "Priority=0",
            "Rerunable=TRUE",
            "fault_tolerant=FALSE",
            "job_radix=0",
            "Job_Name=gres",
            "submit_host=head",
            "submit_args=-N gres -l nodes=1:ppn=2,mem=1gb -W x=GRES:gpu@2 job.sh",
            "init_work_dir=/work",
            "Variable_List=PBS_O_HOME=/home/carol,PBS_O_WORKDIR=/work,PBS_O_HOST=head,\
             PBS_O_SERVER=head",
            "x=GRES:gpu@2",
            "Resource_List.nodes=1:ppn=2",
            "Resource_List.mem=1gb",
        ]
    );
}

#[test]
fn an_option_means_the_same_in_the_script_and_on_the_command_line() {
    for (options, attribute, value) in [
        ("-lgpus=2", "Resource_List.gpus", "2"),
        ("-l gres=gpu:2,matlab:1", "Resource_List.gres", "gpu:2,matlab:1"),
        ("-l gres=gpu:2 -l gres=matlab", "Resource_List.gres", "gpu:2,matlab"),
        ("-W x=”GRES:gpu@2,matlab@1”", "x", "GRES:gpu@2,matlab@1"),
        ("-W x=GRES:gpu@1 -W x=QOS:high", "x", "GRES:gpu@1;QOS:high"),
        ("-W umask=027", "umask", "23"),
        ("-W stagein=a@h:b -W stagein=c@h:d", "stagein", "a@h:b,c@h:d"),
        ("-N=name", "Job_Name", "name"),
        ("-Vhn", "Hold_Types", "u"),
        ("-n -n", "node_exclusive", "TRUE"),
        ("-p -5", "Priority", "-5"),
        ("-F '-x 1'", "job_arguments", "-x 1"),
        ("-T gpu", "jobtype", "gpu"),
        ("-P ann -J 70", "job_id", "70"),
        ("-A physics", "Account_Name", "physics"),
        ("-t 0-3%2", "job_array_request", "0-3%2"),
        ("-o out", "Output_Path", "head:/work/out"),
        ("-o ./logs/", "Output_Path", "head:/work/logs/"),
        ("-o /", "Output_Path", "head:/"),
        ("-o '$HOME/o.$PBS_JOBID'", "Output_Path", "head:/home/carol/o.$PBS_JOBID"),
        ("-e login2:err", "Error_Path", "login2:err"),
        ("-e /logs/12:00", "Error_Path", "head:/logs/12:00"),
        ("-j oe -o /out -e /err", "Error_Path", "head:/out"),
    ] {
        for job in [sent("date", options), sent(&format!("#PBS {options}"), "")] {
            assert_eq!((job.get(attribute), job.messages), (value.into(), "".into()), "{options}");
        }
    }
}

#[test]
fn the_command_line_wins_for_each_option_resource_and_key() {
    let script = "#PBS -N a -A b -l mem=1gb,nodes=2 -v A=1,B=1\n#PBS -W 'x=GRES:gpu@1;QOS:high'";
    let job = sent(script, "-N c -l mem=2gb -W x=gres:gpu@2 -v A=2");
    assert_eq!([job.get("Job_Name"), job.get("Account_Name")], ["c", "b"]);
    assert_eq!([job.get("Resource_List.mem"), job.get("Resource_List.nodes")], ["2gb", "2"]);
    assert_eq!(job.get("x"), "QOS:high;gres:gpu@2");
    assert_eq!([job.variable("A").unwrap(), job.variable("B").unwrap()], ["2", "1"]);
}

#[test]
fn the_environment_arrives_byte_for_byte() {
    for options in ["-V", "-v ODD"] {
        assert_eq!(sent("date", options).variable("ODD").unwrap(), &b"a,\"b\"\n\\\xff"[..]);
    }
    assert_eq!(sent("date", "").variable("ODD"), None);
    assert_eq!(sent("date", "-v ODD=1 -V").variable("ODD").unwrap(), "1");
    assert_eq!(sent("date", "-V").variable("PBS_O_INITDIR"), None);
}

#[test]
fn paths_after_the_start_folder_are_relative_to_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("run/logs")).unwrap();
    let job = Sent::from(folder.path(), "date", "-e err -d run -o logs");
    let top = folder.path().display();
    assert_eq!(job.get("Error_Path"), format!("head:{top}/err"));
    assert_eq!(job.get("Output_Path"), format!("head:{top}/run/logs/"));
    for variable in ["PBS_O_INITDIR", "PBS_O_WORKDIR"] {
        assert_eq!(job.variable(variable).unwrap(), format!("{top}/run"));
    }
}

#[test]
fn a_bad_option_is_named_with_its_line() {
    for (options, message) in [
        ("-j both", "error: illegal -j value \"both\": write one of oe, eo, n"),
        ("-p 5000", "error: illegal -p value \"5000\": write a number from"),
        ("-N 'a b'", "error: illegal -N value \"a b\": write one word"),
        ("-l nodes=1,gpu", "error: illegal -l value \"nodes=1,gpu\": \"gpu\" is not of the form"),
        ("-d /no/such", "error: illegal -d value \"/no/such\": /no/such: No such file"),
        (
            "-J 0-11",
            "error: illegal -J value \"0-11\": it takes a job's number, with -P; for an array",
        ),
        ("-D image", "error: illegal -D value \"image\": write the whole path"),
        ("-q", "error: a value is required for '-q"),
        ("-Z", "error: unexpected argument '-Z'"),
        ("-N my md task", "warning: \"md task\" belongs to no option"),
    ] {
        let messages = sent(&format!("#!/bin/sh\n#PBS {options}\n"), "").messages;
        assert!(messages.starts_with(&format!("job.sh:2: {message}")), "{messages}");
    }
}

#[test]
fn a_bad_command_line_is_refused_before_the_script_is_read() {
    assert_eq!(typed("job.sh -q gpu").script_path(), Ok(Some(Path::new("job.sh"))));
    assert_eq!(typed("-").script_path(), Ok(None));
    for (line, word) in [
        ("-x ls", "add -I"),
        ("-I -x", "without a script"),
        ("–j oe job.sh", "dash"),
        ("job.sh 1", "-F"),
    ] {
        assert!(typed(line).script_path().unwrap_err().contains(word), "{line}");
    }
}

#[test]
fn a_script_is_neither_empty_nor_endless() {
    let problem = |reader: &mut dyn Read| {
        Script::from_reader(Path::new("job.sh"), reader).err().unwrap().to_string()
    };
    assert_eq!(problem(&mut io::empty()), "the script job.sh is empty");
    assert!(problem(&mut io::repeat(b'#')).contains("larger than 16 MiB"));
}

const QUEUE_JOB: u8 = 1;
const JOB_SCRIPT: u8 = 3;
const COMMIT: u8 = JobAction::Commit as u8;
const DISCONNECT: u8 = 59;

/// Submits two chunks to a server that, at the request of kind `last`, refuses or else hangs up.
fn exchange(last: u8, refusal: Option<Rejection>) -> (anyhow::Result<String>, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("server.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    let server = thread::spawn(move || {
        let (mut stream, mut kinds) = (BufReader::new(listener.accept().unwrap().0), Vec::new());
        while let Ok(request) = Request::decode(&mut stream) {
            kinds.push(request.body.kind());
            let result = match (request.body.kind(), &refusal) {
                (kind, Some(refusal)) if kind == last => Err(refusal.clone()),
                (kind, _) if kind == last || kind == DISCONNECT => break,
                (QUEUE_JOB, _) => Ok(Answer::Queued("7.head".into())),
                _ => Ok(Answer::Done),
            };
            stream.get_mut().write_all(&Reply::new(request.version, result).encode()).unwrap();
        }
        kinds
    });
    let origin = origin(folder.path());
    let mut client = Client::connect_to(Endpoint::Unix(socket), Duration::ZERO).unwrap();
    let result = submit(&mut client, Draft::new(&origin, "job", b""), &[b'#'; SCRIPT_CHUNK + 1]);
    drop(client);
    (result, server.join().unwrap())
}

#[test]
fn the_id_comes_only_after_the_commit() {
    let (job, kinds) = exchange(DISCONNECT, None);
    assert_eq!(job.unwrap(), "7.head");
    assert_eq!(kinds, [QUEUE_JOB, JOB_SCRIPT, JOB_SCRIPT, COMMIT, DISCONNECT]);

    let error = exchange(COMMIT, Some(Code::BUSY.plain())).0.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(ClientError::Rejected(_))));
}

#[test]
fn a_lost_server_leaves_the_job_in_doubt_only_during_the_commit() {
    assert_eq!(exchange(JOB_SCRIPT, None).0.unwrap_err().to_string(), "the job was not submitted");
    let doubt = exchange(COMMIT, None).0.unwrap_err();
    assert_eq!(doubt.to_string(), "job 7.head may have been submitted; see `qstat 7.head`");
}
