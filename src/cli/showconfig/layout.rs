//! The lines of Maui's showconfig. A name that decides nothing shows Maui's default.

use std::path::Path;

use itertools::Itertools;

use super::sheet::Form::{Decimal, Duration, Flag, Integer, Keyword, List, Seconds, Text};
use super::sheet::Sheet;
use crate::batch::maui::configuration::{Configuration, Premises, StandingSettings};
use crate::batch::maui::credentials::{DescribedCredential, QosDetails};
use crate::batch::maui::system::System;
use crate::cli::maui::format::{NONE, bracketed, duration};
use crate::cli::maui::put;
use crate::model::{AclTest, ReservedTask};

pub fn write(sheet: &mut Sheet, configuration: &Configuration, premises: &Premises) {
    let Configuration { system, partitions, standing, classes, qos, .. } = configuration;
    put!(sheet.page, "# Lanai version {} (PID: {})", system.version, premises.pid);
    sheet.page.line("# global policies");
    of_partition(sheet, 0);
    backfill(sheet);
    reserving(sheet);
    fairshare(sheet);
    weights(sheet);
    for (name, index) in partitions.iter().zip(1..) {
        sheet.page.blank();
        put!(sheet.page, "# partition {name} policies");
        of_partition(sheet, index);
        weights_heading(sheet);
        sheet.indexed(index, Duration, "XFMINWCLIMIT");
        sheet.page.blank();
    }
    standing.iter().enumerate().for_each(|(index, it)| standing_reservation(sheet, index, it));
    for line in sheet.written("NODECFG") {
        let label = format!("NODECFG[{}]", line.index.as_deref().unwrap_or_default());
        sheet.entry_for(Some(line), &label, &line.value);
    }
    sheet.indexed(0, Keyword, "RMAUTHTYPE=CHECKSUM");
    sheet.page.blank();
    class_lines(sheet, classes);
    qos_levels(sheet, qos);
    server(sheet, system, premises);
    scheduler(sheet);
    peers(sheet, system, premises);
    simulator(sheet);
}

fn of_partition(sheet: &mut Sheet, index: usize) {
    sheet.page.blank();
    sheet.indexed(index, Flag, "REJECTNEGPRIOJOBS ENABLENEGJOBPRIORITY");
    sheet.indexed(index, Flag, "ENABLEMULTINODEJOBS ENABLEMULTIREQJOBS");
    sheet.indexed(index, Keyword, "BFPRIORITYPOLICY=[NONE]");
    sheet.plain(Keyword, "JOBPRIOACCRUALPOLICY NODELOADPOLICY");
    if index == 0 {
        sheet.plain(Flag, "USEMACHINESPEEDFORFS USEMACHINESPEED USESYSTEMQUEUETIME=TRUE");
        sheet.plain(Flag, "USELOCALMACHINEPRIORITY=FALSE");
        sheet.plain(Decimal(|it| format!("{it:.1}")), "NODEUNTRACKEDLOADFACTOR");
    }
    sheet.indexed(index, Keyword, "JOBNODEMATCHPOLICY");
    sheet.page.blank();
    sheet.indexed(index, Duration, "JOBMAXSTARTTIME=INFINITY");
    sheet.page.blank();
    sheet.indexed(index, Integer, "METAMAXTASKS=0");
    sheet.indexed(index, Keyword, "NODESETPOLICY=[NONE] NODESETATTRIBUTE=[NONE]");
    sheet.indexed(index, List, "NODESETLIST=");
    sheet.indexed(index, Duration, "NODESETDELAY");
    sheet.indexed(index, Keyword, "NODESETPRIORITYTYPE");
    sheet.indexed(index, Decimal(|it| format!("{it:6.2}")), "NODESETTOLERANCE");
    sheet.page.blank();
}

fn backfill(sheet: &mut Sheet) {
    sheet.indexed(0, Keyword, "BACKFILLPOLICY");
    sheet.indexed(0, Integer, "BACKFILLDEPTH BACKFILLPROCFACTOR=0 BACKFILLMAXSCHEDULES");
    sheet.indexed(0, Keyword, "BACKFILLMETRIC");
    sheet.page.blank();
    sheet.indexed(0, Duration, "BFCHUNKDURATION");
    sheet.indexed(0, Integer, "BFCHUNKSIZE");
    sheet.indexed(0, Keyword, "PREEMPTPOLICY");
    sheet.indexed(0, Duration, "MINADMINSTIME=0");
    sheet.indexed(0, List, "RESOURCELIMITPOLICY");
    let written = sheet.written("NODEAVAILABILITYPOLICY").pop();
    let items =
        written.iter().flat_map(|it| it.value.split([' ', ',']).filter(|it| !it.is_empty()));
    let (by_resource, general): (Vec<_>, Vec<_>) = items.partition(|it| it.contains(':'));
    let general = format!("{}:[DEFAULT]", general.last().unwrap_or(&"COMBINED"));
    let value = [&*general].into_iter().chain(by_resource).join(" ").to_uppercase();
    sheet.entry_for(written, "NODEAVAILABILITYPOLICY[0]", value);
    sheet.indexed(0, Keyword, "NODEALLOCATIONPOLICY TASKDISTRIBUTIONPOLICY=DEFAULT");
}

fn reserving(sheet: &mut Sheet) {
    sheet.indexed(0, Keyword, "RESERVATIONPOLICY");
    let (depths, lists) = (sheet.written("RESERVATIONDEPTH"), sheet.written("RESERVATIONQOSLIST"));
    for depth in depths {
        // Maui has this name and index for every bucket, so the true line follows at the end.
        sheet.entry("RESDEPTH[0]", &depth.value);
        if let Some(list) = lists.iter().find(|it| it.index == depth.index) {
            let label = format!("RESERVATIONQOSLIST[{}]", list.index.as_deref().unwrap_or("0"));
            sheet.entry_for(Some(list), &label, format!("{} ", list.value));
        }
    }
    sheet.indexed(0, Duration, "RESERVATIONRETRYTIME=0");
    sheet.indexed(0, Keyword, "RESERVATIONTHRESHOLDTYPE");
    sheet.indexed(0, Integer, "RESERVATIONTHRESHOLDVALUE");
    sheet.page.blank();
}

fn fairshare(sheet: &mut Sheet) {
    let measure = sheet.written("FSPOLICY").pop().map_or(NONE.into(), |it| it.value.to_uppercase());
    sheet.entry("FSPOLICY", measure.trim_end_matches('%'));
    sheet.plain(Keyword, "FSPOLICY=[NONE]");
    sheet.plain(Duration, "FSINTERVAL");
    sheet.plain(Integer, "FSDEPTH");
    sheet.plain(Decimal(|it| format!("{it:<6.2}")), "FSDECAY");
    (0..3).for_each(|_| sheet.page.blank());
}

fn weights_heading(sheet: &mut Sheet) {
    sheet.page.line("# Priority Weights");
    sheet.page.blank();
}

fn weights(sheet: &mut Sheet) {
    weights_heading(sheet);
    sheet.indexed(
        0,
        Integer,
        "SERVICEWEIGHT TARGETWEIGHT CREDWEIGHT ATTRWEIGHT=1 FSWEIGHT RESWEIGHT USAGEWEIGHT \
         QUEUETIMEWEIGHT XFACTORWEIGHT SPVIOLATIONWEIGHT BYPASSWEIGHT TARGETQUEUETIMEWEIGHT \
         TARGETXFACTORWEIGHT USERWEIGHT GROUPWEIGHT ACCOUNTWEIGHT QOSWEIGHT CLASSWEIGHT \
         FSUSERWEIGHT FSGROUPWEIGHT FSACCOUNTWEIGHT FSQOSWEIGHT FSCLASSWEIGHT ATTRATTRWEIGHT=0 \
         ATTRSTATEWEIGHT=0 NODEWEIGHT PROCWEIGHT MEMWEIGHT SWAPWEIGHT DISKWEIGHT PSWEIGHT PEWEIGHT \
         WALLTIMEWEIGHT UPROCWEIGHT UJOBWEIGHT CONSUMEDWEIGHT USAGEEXECUTIONTIMEWEIGHT \
         REMAININGWEIGHT PERCENTWEIGHT",
    );
    sheet.indexed(0, Duration, "XFMINWCLIMIT");
    sheet.caps();
    sheet.page.blank();
}

fn standing_reservation(sheet: &mut Sheet, index: usize, it: &StandingSettings) {
    let ReservedTask { cores, memory, swap, disk, .. } = it.rules.task;
    let cores = cores.map_or("-1".into(), |cores| cores.to_string());
    let [memory, disk, swap] = [memory, disk, swap].map(|size| size.mb());
    let values = [
        ("TASKCOUNT", it.task_count.unwrap_or(0).to_string()),
        ("TPN", it.tasks_per_node.unwrap_or(0).to_string()),
        ("RESOURCES", format!("PROCS={cores};MEM={memory};DISK={disk};SWAP={swap}")),
        ("DEPTH", it.depth.to_string()),
        ("STARTTIME", duration(it.daily[0])),
        ("ENDTIME", duration(it.daily[1])),
        ("WSTARTTIME", duration(it.weekly[0])),
        ("WENDTIME", duration(it.weekly[1])),
        ("DAYS", if it.days.is_empty() { "ALL".into() } else { it.days.join("|") }),
        ("HOSTLIST", it.hosts.clone()),
        ("CHARGEACCOUNT", it.rules.charge_account.iter().join("")),
    ];
    values.iter().for_each(|(name, value)| sheet.entry(&format!("SR{name}[{index}]"), value));

    let admitted = it.rules.acl.0.iter().filter_map(|entry| match &entry.test {
        AclTest::Account(name) => Some(((0, "ACCOUNTLIST"), name.as_str())),
        AclTest::Class(name) => Some(((1, "CLASSLIST"), name.as_str())),
        AclTest::User(name) => Some(((2, "USERLIST"), name.as_str())),
        AclTest::Group(name) => Some(((3, "GROUPLIST"), name.as_str())),
        AclTest::Qos(name) => Some(((4, "QOSLIST"), name.as_str())),
        _ => None,
    });
    let lists = admitted.into_group_map().into_iter().sorted();
    let lists = lists.map(|((_, list), names)| (list, names.join(":") + " "));
    let others = [
        ("TASKCOUNT", it.task_count.iter().join("")),
        ("HOSTLIST", it.hosts.clone()),
        ("FLAGS", it.rules.flags.iter().join(" ")),
        ("NODEFEATURES", it.features.iter().map(|feature| format!("[{feature}]")).join("")),
    ];
    let given = lists.chain(others).filter(|(_, value)| !value.is_empty());
    let line = given.map(|(name, value)| format!("{name}={value}  ")).join("");
    sheet.entry(&format!("SRCFG[{}]", it.name), line);
    sheet.page.blank();
}

fn class_lines(sheet: &mut Sheet, classes: &[DescribedCredential]) {
    let real =
        classes.iter().filter_map(|it| Some((&*it.name, &*it.as_class.as_ref()?.default_features)));
    for (name, features) in [(NONE, &[][..]), ("[ALL]", &[])].into_iter().chain(real) {
        put!(sheet.page, "CLASSCFG[{name}]  DEFAULT.FEATURES={}", bracketed(features));
    }
}

/// Number 1 is Maui's `[ALL]`, which has no settings.
fn qos_levels(sheet: &mut Sheet, levels: &[DescribedCredential]) {
    let mut levels =
        levels.iter().filter_map(|it| Some((it.priority, it.as_qos.as_ref()?))).collect_vec();
    let placeholder = QosDetails::default();
    levels.insert(levels.len().min(1), (0, &placeholder));
    for (index, (priority, qos)) in levels.into_iter().enumerate() {
        let values = [
            ("PRIORITY", priority.to_string()),
            ("QTWEIGHT", qos.queue_time_weight.to_string()),
            ("XFWEIGHT", qos.expansion_weight.to_string()),
            ("TARGETXF", format!("{:6.2}", qos.expansion_target.unwrap_or_default())),
            ("TARGETQT", duration(qos.queue_time_target.unwrap_or_default())),
            ("FLAGS", qos.flags.join(" ")),
        ];
        values.iter().for_each(|(name, value)| sheet.entry(&format!("QOS{name}[{index}]"), value));
    }
}

fn server(sheet: &mut Sheet, system: &System, premises: &Premises) {
    let found = |sheet: &mut Sheet, name: &str, value: &dyn std::fmt::Display| {
        sheet.entry_for(sheet.written(name).pop(), name, value);
    };
    sheet.page.line("# SERVER MODULES: ");
    sheet.plain(Keyword, "SERVERMODE");
    sheet.plain(Text, "SERVERNAME");
    found(sheet, "SERVERHOST", &system.host);
    found(sheet, "SERVERPORT", &premises.port);
    if sheet.written("LOGFILE").is_empty() && sheet.written("LOGDIR").is_empty() {
        sheet.page.line("# NO LOGFILE SPECIFIED");
        sheet.plain(Text, "LOGFILE=");
    } else {
        sheet.plain(Text, "LOGFILE");
        sheet.plain(Integer, "LOGFILEMAXSIZE LOGFILEROLLDEPTH");
    }
    sheet.plain(Integer, "LOGLEVEL");
    sheet.plain(Text, "LOGFACILITY=fALL");
    let folders: [(_, &Path); 4] = [
        ("SERVERHOMEDIR", &premises.site),
        ("TOOLSDIR", &premises.tools),
        ("LOGDIR", &premises.logs),
        ("STATDIR", &premises.statistics),
    ];
    folders.iter().for_each(|(name, path)| found(sheet, name, &path.join("").display()));
    found(sheet, "LOCKFILE", &premises.lock.display());
    found(sheet, "SERVERCONFIGFILE", &premises.maui_cfg.display());
    for name in ["NOTIFICATIONPROGRAM", "FEEDBACKPROGRAM"] {
        sheet.plain_if_written(Text, name);
    }
    found(sheet, "CHECKPOINTFILE", &premises.store.display());
    sheet.plain(Duration, "CHECKPOINTINTERVAL CHECKPOINTEXPIRATIONTIME=300000");
    sheet.plain(Text, "TRAPJOB TRAPNODE TRAPFUNCTION RESDEPTH=24");
    sheet.page.blank();
}

fn scheduler(sheet: &mut Sheet) {
    sheet.plain(Duration, "RMPOLLINTERVAL=60");
    sheet.plain_if_written(Duration, "JOBAGGREGATIONTIME");
    sheet.plain(Keyword, "NODEACCESSPOLICY ALLOCLOCALITYPOLICY=[NONE] SIMTIMEPOLICY=[NONE]");
    sheet.plain(Text, "ADMIN1");
    ["ADMIN2", "ADMIN3", "ADMIN4"].iter().for_each(|name| sheet.plain_if_written(Text, name));
    sheet.plain(Text, "ADMINHOSTS NODEPOLLFREQUENCY=0 DISPLAYFLAGS DEFAULTDOMAIN");
    sheet.plain(Text, "DEFAULTCLASSLIST=[DEFAULT:1] FEATURENODETYPEHEADER");
    sheet.plain(Text, "FEATUREPROCSPEEDHEADER FEATUREPARTITIONHEADER");
    sheet.plain(Duration, "DEFERTIME");
    sheet.plain(Integer, "DEFERCOUNT DEFERSTARTCOUNT");
    sheet.plain(Seconds, "JOBPURGETIME=0 NODEPURGETIME=2140000000");
    sheet.plain(Integer, "APIFAILURETHRESHHOLD=6");
    sheet.plain(Seconds, "NODESYNCTIME=600 JOBSYNCTIME=600");
    sheet.plain(Duration, "JOBMAXOVERRUN");
    sheet.plain(Decimal(|it| format!("{it:.1}")), "NODEMAXLOAD=0");
    sheet.page.blank();
    sheet.plain(Seconds, "PLOTMINTIME PLOTMAXTIME");
    sheet.plain(Integer, "PLOTTIMESCALE PLOTMINPROC PLOTMAXPROC PLOTPROCSCALE");
}

fn peers(sheet: &mut Sheet, system: &System, premises: &Premises) {
    let name = sheet.written("SERVERNAME").pop().map(|it| &it.value);
    let named = name.map(|name| format!("NAME={name} ")).unwrap_or_default();
    let value = format!("MODE={} {named}SERVER={}:{} ", system.mode, system.host, premises.port);
    sheet.entry(&format!("SCHEDCFG[{}]", name.iter().join("")), value);
    sheet.page.line("# RM MODULES: PBS ");
    let bare = sheet.written("RMCFG").into_iter().find(|it| it.value == "TYPE=PBS");
    sheet.line_for(bare, format!("RMCFG[{}] TYPE=PBS", system.resource_manager));
}

fn simulator(sheet: &mut Sheet) {
    sheet.plain(
        Text,
        "SIMWORKLOADTRACEFILE=workload SIMRESOURCETRACEFILE=resource SIMAUTOSHUTDOWN=OFF \
         SIMSTARTTIME=0 SIMSCALEJOBRUNTIME=FALSE SIMFLAGS SIMJOBSUBMISSIONPOLICY=CONSTANTJOBDEPTH \
         SIMINITIALQUEUEDEPTH=16 SIMWCACCURACY=0.00 SIMWCACCURACYCHANGE=0.00 SIMNODECOUNT=0 \
         SIMNODECONFIGURATION=NORMAL SIMWCSCALINGPERCENT=100 SIMCOMRATE=0.10 SIMCOMTYPE=ROUNDROBIN \
         COMINTRAFRAMECOST=0.30 COMINTERFRAMECOST=0.30 SIMSTOPITERATION=-1 SIMEXITITERATION=-1",
    );
    (0..2).for_each(|_| sheet.page.blank());
}
