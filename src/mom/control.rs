//! What the mom tells a job's shepherd, in one byte each.

use nix::sys::signal::Signal;

use crate::wire::{Code, Rejection};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Signal(u8),
    /// Send this signal, and stop the job's clock.
    Suspend(u8),
    Resume,
    /// The job's folder has a new walltime.
    Amend,
    /// The job's folder has orders for tasks.
    StartTasks,
    /// A process of the job calls for TM.
    StartAgent,
    /// The server will send SIGKILL when the job's time after SIGTERM is up.
    AwaitKill,
    /// End the job as at its walltime, for the reason in its folder if there is one.
    Condemn,
    /// Kill the job's processes, and wait for no other host.
    Finish,
}

/// No signal has this bit.
const PAUSE: u8 = 0x80;
/// Nor has any one of these numbers.
const AMEND: u8 = 0x7f;
const START_TASKS: u8 = 0x7e;
const CONDEMN: u8 = 0x7d;
const FINISH: u8 = 0x7c;
const START_AGENT: u8 = 0x7b;
const AWAIT_KILL: u8 = 0x7a;

impl Control {
    pub const KILL: Self = Self::Signal(libc::SIGKILL as u8);
    pub const TERMINATE: Self = Self::Signal(libc::SIGTERM as u8);

    /// From a SignalJob request. The extension `suspend` marks a site's `SUSPENDSIG`.
    pub fn read(signal: &str, extension: Option<&str>) -> Result<Self, Rejection> {
        match (signal, extension) {
            ("suspend", _) => Ok(Self::Suspend(libc::SIGSTOP as u8)),
            ("resume", _) => Ok(Self::Resume),
            (_, Some("suspend")) => signal_number(signal).map(Self::Suspend),
            _ => signal_number(signal).map(Self::Signal),
        }
    }

    pub fn to_byte(self) -> u8 {
        match self {
            Self::Signal(number) => number,
            Self::Suspend(number) => PAUSE | number,
            Self::Resume => u8::MAX,
            Self::Amend => AMEND,
            Self::StartTasks => START_TASKS,
            Self::StartAgent => START_AGENT,
            Self::AwaitKill => AWAIT_KILL,
            Self::Condemn => CONDEMN,
            Self::Finish => FINISH,
        }
    }

    pub fn from_byte(byte: u8) -> Self {
        match byte {
            u8::MAX => Self::Resume,
            AMEND => Self::Amend,
            START_TASKS => Self::StartTasks,
            START_AGENT => Self::StartAgent,
            AWAIT_KILL => Self::AwaitKill,
            CONDEMN => Self::Condemn,
            FINISH => Self::Finish,
            PAUSE.. => Self::Suspend(byte & !PAUSE),
            number => Self::Signal(number),
        }
    }
}

fn signal_number(text: &str) -> Result<u8, Rejection> {
    let name = text.to_ascii_uppercase();
    let number = match name.strip_prefix("SIG").unwrap_or(&name) {
        "NULL" => Some(0),
        bare => text.parse().ok().or(format!("SIG{bare}").parse().ok().map(|it: Signal| it as u8)),
    };
    number.filter(|number| i32::from(*number) <= libc::SIGRTMAX()).ok_or_else(|| {
        Code::UNKNOWN_SIGNAL.because(format!("{text:?} is no signal; write it like USR1 or 10"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_has_a_name_or_a_number() {
        for spelling in ["SIGTERM", "TERM", "sigterm", "15"] {
            assert_eq!(signal_number(spelling), Ok(15));
        }
        assert_eq!(signal_number("SIGNULL"), Ok(0));
        for bad in ["", "SIG", "-9", "200", "BOGUS"] {
            assert_eq!(signal_number(bad).unwrap_err().code, Code::UNKNOWN_SIGNAL);
        }
    }

    #[test]
    fn every_control_survives_the_pipe() {
        let read = |(signal, extension)| Control::read(signal, extension).unwrap();
        let requests = [("64", None), ("suspend", None), ("64", Some("suspend")), ("resume", None)];
        let stop = Control::Suspend(libc::SIGSTOP as u8);
        let controls = [Control::Signal(64), stop, Control::Suspend(64), Control::Resume];
        assert_eq!(requests.map(read), controls);
        assert_eq!(controls.map(Control::to_byte).map(Control::from_byte), controls);
    }
}
