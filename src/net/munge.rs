//! Making and checking MUNGE credentials. MUNGE's own programs do it, so nothing is linked.

use std::env;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::wire::munge::{Credential, KEYS};

const USUAL_SOCKET: &str = "/var/run/munge/munge.socket.2";
/// For a program's turn and its run together.
const PATIENCE: Duration = Duration::from_secs(20);

static TURNS: Semaphore = Semaphore::const_new(8);

/// The munged of this host.
pub struct Munged(PathBuf);

impl Munged {
    pub fn find() -> anyhow::Result<Self> {
        let named = env::var_os("LANAI_MUNGE_SOCKET").filter(|path| !path.is_empty());
        let socket = PathBuf::from(named.unwrap_or(USUAL_SOCKET.into()));
        ensure!(socket.exists(), "no munged has its socket at {}", socket.display());
        Ok(Self(socket))
    }

    pub async fn encode(&self, payload: &str) -> anyhow::Result<String> {
        self.run("munge", &[], payload).await
    }

    /// munged takes a credential only once, and only while it is fresh.
    pub async fn decode(&self, credential: &str) -> anyhow::Result<Credential> {
        let output = self.run("unmunge", &["--keys", KEYS], credential).await?;
        Credential::read(&output).context("unmunge names no user and host")
    }

    async fn run(&self, program: &str, options: &[&str], input: &str) -> anyhow::Result<String> {
        let mut command = Command::new(program);
        command.arg("--socket").arg(&self.0).args(options).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let run = async {
            let _turn = TURNS.acquire().await?;
            let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
            if let Some(mut stdin) = child.stdin.take() {
                // If it does not read, its exit says why.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            anyhow::Ok(child.wait_with_output().await?)
        };
        let output = (tokio::time::timeout(PATIENCE, run).await.ok())
            .with_context(|| format!("{program} did not answer in {PATIENCE:?}"))??;
        let complaint = String::from_utf8_lossy(&output.stderr);
        // For these codes unmunge says nothing on stderr.
        let cause = match output.status.code() {
            Some(15) => "the credential has expired; do the hosts' clocks agree?",
            Some(16) => "the credential is from the future; do the hosts' clocks agree?",
            Some(17) => "the credential has been used before",
            _ => complaint.trim(),
        };
        ensure!(output.status.success(), "{program} failed: {cause}");
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}
