//! torque.cfg, the settings of qsub. See `grammar/torque-cfg.ebnf`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use strum::VariantNames;

use super::{Diagnostic, Source, closest, quantity};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TorqueConfig {
    pub filter: Option<String>,
    pub pause_seconds: u64,
    pub retry_seconds: Option<u64>,
    pub server_host: Option<String>,
    pub submit_host: Option<String>,
    pub host_suffix: Option<String>,
    pub checkpoint: Option<String>,
    pub xauth: Option<String>,
    pub interactive_ports: Option<RangeInclusive<u16>>,
    pub sends_uid: bool,
    pub sends_group: bool,
    pub trusts_folders: bool,
    pub not_rerunnable: bool,
    pub fault_tolerant: bool,
}

#[derive(Clone, Copy, strum::EnumString, VariantNames)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
enum Name {
    SubmitFilter,
    QsubSleep,
    ClientRetry,
    ServerHost,
    QsubHost,
    #[strum(serialize = "HOST_NAME_SUFFIX")]
    HostNameSuffix,
    DefaultCkpt,
    QsubSendUid,
    QsubSendGroupList,
    ValidatePath,
    RerunnableByDefault,
    #[strum(serialize = "FAULT_TOLERANT_BY_DEFAULT")]
    FaultTolerantByDefault,
    XauthPath,
    #[strum(serialize = "INTERACTIVE_PORT_RANGE")]
    InteractivePortRange,
    // The others are for Torque's own programs, with which the file is shared.
    ValidateGroup,
    #[strum(serialize = "TRQ_IFNAME")]
    TrqInterface,
}

/// A line that cannot be read is a warning, since users cannot mend the file.
pub fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> TorqueConfig {
    let mut config = TorqueConfig::default();
    for line in source.text.rsplit(['\n', '\r']) {
        let text = line.split('#').next().unwrap_or_default();
        let mut words =
            text.split(|c: char| c.is_whitespace() || c == '=').filter(|it| !it.is_empty());
        let Some(word) = words.next() else { continue };
        let fault = match word.parse() {
            Ok(name) => config.set(name, words.next()).err().map(|it| format!("{word} needs {it}")),
            Err(_) => Some(match closest(word, Name::VARIANTS.iter().copied()) {
                Some(meant) => format!("{word} is no setting; did you mean {meant}?"),
                None => format!("{word} is no setting"),
            }),
        };
        problems.splice(..0, fault.map(|fault| source.span_of(word).warning(fault)));
    }
    config
}

impl TorqueConfig {
    fn set(&mut self, name: Name, value: Option<&str>) -> Result<(), &'static str> {
        let text = || value.map(|text| Some(text.to_owned())).ok_or("a value");
        let seconds = || quantity::count(value.unwrap_or_default());
        let flag = || quantity::flag(value.unwrap_or("true")).map_err(|_| "TRUE or FALSE");
        match name {
            Name::SubmitFilter => self.filter = text()?,
            Name::QsubSleep => self.pause_seconds = seconds()?,
            Name::ClientRetry => self.retry_seconds = Some(seconds()?),
            Name::ServerHost => self.server_host = text()?,
            Name::QsubHost => self.submit_host = text()?,
            Name::HostNameSuffix => self.host_suffix = text()?,
            Name::DefaultCkpt => self.checkpoint = text()?,
            Name::QsubSendUid => self.sends_uid = flag()?,
            Name::QsubSendGroupList => self.sends_group = flag()?,
            Name::ValidatePath => self.trusts_folders = !flag()?,
            Name::RerunnableByDefault => self.not_rerunnable = !flag()?,
            Name::FaultTolerantByDefault => self.fault_tolerant = flag()?,
            Name::XauthPath => self.xauth = text()?,
            Name::InteractivePortRange => {
                let range = value.and_then(ports).ok_or("ports above 1023, such as 50000-51000")?;
                self.interactive_ports = Some(range);
            }
            Name::ValidateGroup | Name::TrqInterface => {}
        }
        Ok(())
    }
}

fn ports(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?)
        .filter(|it| *it.start() >= 1024 && !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::examples;

    #[test]
    fn the_grammar_s_examples_hold() {
        examples::check(include_str!("../../grammar/torque-cfg.ebnf"), |text| {
            let mut problems = Vec::new();
            parse(&Source::new("torque.cfg", text), &mut problems);
            problems.first().map(ToString::to_string)
        });
    }

    #[test]
    fn the_first_line_of_a_name_holds_and_a_comment_does_not() {
        let text = "#QSUBSLEEP 9\r\nCLIENTRETRY = 3\rCLIENTRETRY 4\r\nVALIDATEPATH FALSE";
        let expected =
            TorqueConfig { retry_seconds: Some(3), trusts_folders: true, ..<_>::default() };
        assert_eq!(parse(&Source::new("torque.cfg", text), &mut Vec::new()), expected);
    }
}
