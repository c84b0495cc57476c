//! `showconfig`: Maui's lines in Maui's order, and then the rest of maui.cfg.

mod layout;
mod sheet;

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::Common;
use crate::batch::maui::configuration::{
    Configuration, DescribeConfiguration, ListParameters, Premises,
};

/// Show the parameters in force
#[derive(clap::Args)]
pub struct Args {
    /// Only the parameters whose names hold this
    name: Option<String>,
    /// Add the remaining defaults, and say where each value is written
    #[arg(short = 'v')]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(Args { name, verbose, common }: Args) -> anyhow::Result<ExitCode> {
    list(&common, name, verbose)
}

pub fn list(common: &Common, name: Option<String>, verbose: bool) -> anyhow::Result<ExitCode> {
    if common.json {
        return common.show(&common.ask(ListParameters { name })?, |_| String::new());
    }
    let (configuration, premises) = (common.ask(DescribeConfiguration)?, common.locate()?);
    let text = render(&configuration, &premises, name.as_deref(), verbose)?;
    common.show(&(), |()| text)
}

fn render(
    configuration: &Configuration,
    premises: &Premises,
    name: Option<&str>,
    verbose: bool,
) -> anyhow::Result<String> {
    let mut sheet = sheet::Sheet::new(&configuration.parameters, verbose);
    layout::write(&mut sheet, configuration, premises);
    let text = sheet.finish(verbose || name.is_some());
    let Some(wanted) = name.map(str::to_uppercase) else { return Ok(text) };
    let is_wanted =
        |line: &&str| line.split(['[', ' ']).next().is_some_and(|it| it.contains(&wanted));
    let lines = text.lines().filter(is_wanted).join("\n");
    anyhow::ensure!(!lines.is_empty(), "no parameter in force is named like {wanted}");
    Ok(format!("{}\n\n{lines}\n\n", text.lines().take(2).join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::maui::{Asked, Question};
    use crate::batch::testing::{Bench, caller};

    const MAUI_CFG: &str = "ENABLEMULTIREQJOBS on\nDEFERTIME 300\nBACKFILLPOLICY bestfit\n\
        FSPOLICY DEDICATEDPS%\nFSDECAY 0.5\nXFACTORCAP 100\nPLOTMINTIME 00:03:00\n\
        RESERVATIONDEPTH[1] 2\nRESERVATIONQOSLIST[1] zeta\nNODEAVAILABILITYPOLICY DEDICATED:PROC\n\
        USERCFG[alice] QLIST=zeta:mid\nQOSCFG[mid] QTTARGET=3600 QFLAGS=PREEMPTOR:NOBF\n\
        QOSCFG[zeta] PRIORITY=9\nNODECFG[n2] PARTITION=east\n\
        SRCFG[day] DAYS=MON,SUN STARTTIME=08:00:00 ENDTIME=09:00:00 HOSTLIST=n1 GROUPLIST=bob";

    fn shown(name: Option<&str>, verbose: bool) -> anyhow::Result<String> {
        let bench = Bench::new("n1\nn2", MAUI_CFG);
        let asked = Asked { view: bench.view(), caller: &caller("root"), now: bench.now };
        let premises = Premises { statistics: "/site/stats".into(), ..Premises::default() };
        render(&DescribeConfiguration.answer(&asked)?, &premises, name, verbose)
    }

    #[test]
    fn values_have_the_form_and_the_order_that_maui_gives_them() {
        let text = shown(None, false).unwrap();
        let mut lines = text.lines();
        for expected in [
            "ENABLEMULTIREQJOBS[0]             TRUE",
            "JOBMAXSTARTTIME[0]                  INFINITY",
            "BACKFILLPOLICY[0]                 BESTFIT",
            "NODEAVAILABILITYPOLICY[0]         COMBINED:[DEFAULT] DEDICATED:PROC",
            "RESDEPTH[0]                       2",
            "RESERVATIONQOSLIST[1]             zeta ",
            "FSPOLICY                        DEDICATEDPS",
            "FSPOLICY                        DEDICATEDPS%",
            "FSDECAY                         0.50  ",
            "XFMINWCLIMIT[0]                   00:02:00",
            "XFACTORCAP[0]                     100",
            "# partition east policies",
            "SRRESOURCES[0]                    PROCS=-1;MEM=0;DISK=0;SWAP=0",
            "SRSTARTTIME[0]                    8:00:00",
            "SRDAYS[0]                         Sun|Mon",
            "SRCFG[day]                        GROUPLIST=bob   HOSTLIST=n1  ",
            "CLASSCFG[batch]  DEFAULT.FEATURES=[NONE]",
            "QOSPRIORITY[2]                    9",
            "QOSTARGETQT[3]                    1:00:00",
            "QOSFLAGS[3]                       PREEMPTOR NOBF",
            "STATDIR                         /site/stats/",
            "DEFERTIME                       00:05:00",
            "PLOTMINTIME                     180",
            "USERCFG[alice] QLIST=zeta:mid",
        ] {
            assert!(lines.any(|line| line == expected), "{expected:?} is out of place in\n{text}");
        }
        assert!(!text.contains("FSCAP"));
    }

    #[test]
    fn a_name_picks_lines_and_verbose_says_where_they_are_written() {
        let lines = |name| shown(Some(name), true).unwrap().lines().skip(3).join("\n");
        assert_eq!(lines("defertime"), "DEFERTIME                       00:05:00  # maui.cfg:2\n");
        assert_eq!(lines("FSCAP"), "FSCAP[0]                          0\n");
        assert!(shown(Some("NOSUCH"), false).is_err());
    }
}
