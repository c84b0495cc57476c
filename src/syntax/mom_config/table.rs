//! The keywords of `mom_priv/config` that take a plain value.

use super::figures::{Formula, load};
use super::{Factor, Limit, MomConfig, VariableAttribute};
use crate::model::Seconds;

/// An error says what the keyword needs.
type Setter = fn(&mut MomConfig, &str) -> Result<(), &'static str>;

#[rustfmt::skip]
pub const KEYWORDS: &[(&str, Setter)] = &[
    ("$attempt_to_make_dir", |it, value| switch(value).map(|on| it.jobs.makes_output_folder = on)),
    ("$auto_ideal_load", |it, value| Formula::read(value).map(|formula| it.node.load.ideal.automatic = Some(formula))),
    ("$auto_max_load", |it, value| Formula::read(value).map(|formula| it.node.load.max.automatic = Some(formula))),
    ("$check_poll_time", |it, value| seconds(value).map(|time| it.jobs.poll_time = time)),
    ("$cputmult", |it, value| Factor::read(value).map(|factor| it.jobs.cpu_factor = factor)),
    ("$down_on_error", |it, value| switch(value).map(|on| it.node.health.marks_down = on)),
    ("$ideal_load", |it, value| load(value).map(|load| it.node.load.ideal.fixed = Some(load))),
    ("$igncput", |it, value| ignore(it, Limit::CpuTime, value)),
    ("$ignmem", |it, value| ignore(it, Limit::Memory, value)),
    ("$ignvmem", |it, value| ignore(it, Limit::VirtualMemory, value)),
    ("$ignwalltime", |it, value| ignore(it, Limit::Walltime, value)),
    ("$job_oom_score_adjust", |it, value| oom_score(value).map(|score| it.jobs.oom_score = Some(score))),
    ("$job_output_file_umask", |it, value| umask(value).map(|mask| it.jobs.umask = Some(mask))),
    ("$job_starter", |it, value| path(value).map(|path| it.jobs.starter = path)),
    ("$max_join_job_wait_time", |it, value| seconds(value).map(|time| it.jobs.join_time = time)),
    ("$max_load", |it, value| load(value).map(|load| it.node.load.max.fixed = Some(load))),
    ("$mom_host", |it, value| word(value).map(|name| it.name = Some(name.into()))),
    ("$node_check_interval", check_interval),
    ("$node_check_on_job_end", |it, value| switch(value).map(|on| it.node.health.at_job_end = on)),
    ("$node_check_on_job_start", |it, value| switch(value).map(|on| it.node.health.at_job_start = on)),
    ("$node_check_script", |it, value| word(value).map(|path| it.node.health.script = Some(path.into()))),
    ("$nodefile_suffix", |it, value| word(value).map(|suffix| it.jobs.node_file_suffix = suffix.into())),
    ("$presetup_prologue", |it, value| path(value).map(|path| it.jobs.presetup_prologue = path)),
    ("$prologalarm", |it, value| seconds(value).map(|time| it.jobs.hook_time = time)),
    ("$rcp_cmd", copy_command),
    ("$rcpcmd", copy_command),
    ("$reduce_prolog_checks", |it, value| switch(value).map(|on| it.jobs.trusts_hooks = on)),
    ("$remote_reconfig", |it, value| switch(value).map(|on| it.node.takes_remote_config = on)),
    ("$source_login_batch", |it, value| switch(value).map(|on| it.jobs.skip_login = !on)),
    ("$source_login_interactive", |it, value| switch(value).map(|on| it.jobs.skip_interactive_login = !on)),
    ("$spool_as_final_name", |it, value| switch(value).map(|on| it.jobs.writes_in_place = on)),
    ("$status_update_time", |it, value| seconds(value).map(|time| it.node.status_time = Some(time))),
    ("$tmpdir", |it, value| path(value).map(|path| it.jobs.scratch = path)),
    ("$varattr", variable_attribute),
    ("$wallmult", |it, value| Factor::read(value).map(|factor| it.jobs.wall_factor = factor)),
    ("$xauthpath", |it, value| path(value).map(|path| it.jobs.xauth = path)),
    ("arch", |it, value| word(value).map(|arch| it.node.arch = Some(arch.into()))),
    ("opsys", |it, value| word(value).map(|opsys| it.node.opsys = Some(opsys.into()))),
];

/// Why a keyword of Torque's has no effect, where that helps.
pub fn advice(keyword: &str) -> Option<&'static str> {
    Some(match keyword {
        "$cuda_visible_devices" => "the variable is always set",
        "$exec_with_exec" => "the login shell always makes way for the script",
        "$nospool_dir_list" => "see $spool_as_final_name",
        _ if keyword.starts_with("$log") => "the mom logs to stderr, at the level in LANAI_LOG",
        _ => return None,
    })
}

fn switch(value: &str) -> Result<bool, &'static str> {
    match value.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("true or false"),
    }
}

fn seconds(value: &str) -> Result<Seconds, &'static str> {
    let count = value.parse::<u32>().ok().filter(|count| *count > 0);
    count.map(|count| Seconds(count.into())).ok_or("a number of seconds above 0")
}

fn word(value: &str) -> Result<&str, &'static str> {
    let is_one = !value.is_empty() && !value.contains(' ') && !value.starts_with('!');
    is_one.then_some(value).ok_or("one word")
}

fn path(value: &str) -> Result<Option<String>, &'static str> {
    let path = word(value).ok().filter(|path| path.starts_with('/'));
    path.map(|path| Some(path.into())).ok_or("one path that starts with /")
}

fn umask(value: &str) -> Result<u32, &'static str> {
    let radix = if value.starts_with('0') { 8 } else { 10 };
    let mask = u32::from_str_radix(value, radix).ok().filter(|mask| *mask <= 0o777);
    mask.or(value.eq_ignore_ascii_case("userdefault").then_some(0o22)).ok_or("a mask such as 027")
}

fn oom_score(value: &str) -> Result<i16, &'static str> {
    let score = value.parse().ok().filter(|score| (-1000..=1000).contains(score));
    score.ok_or("a number from -1000 to 1000")
}

fn ignore(config: &mut MomConfig, limit: Limit, value: &str) -> Result<(), &'static str> {
    let ignored = switch(value)?;
    config.jobs.unenforced.retain(|other| *other != limit);
    config.jobs.unenforced.extend(ignored.then_some(limit));
    Ok(())
}

fn copy_command(config: &mut MomConfig, value: &str) -> Result<(), &'static str> {
    if !value.starts_with('/') {
        return Err("a program that starts with /, then its options");
    }
    config.jobs.copy_command = value.split(' ').map(Into::into).collect();
    Ok(())
}

fn variable_attribute(config: &mut MomConfig, value: &str) -> Result<(), &'static str> {
    let needs = "a number of seconds or -1, then a command";
    let (life, command) = value.split_once(' ').ok_or(needs)?;
    let life = if life == "-1" { None } else { Some(Seconds(life.parse().or(Err(needs))?)) };
    config.node.variable_attributes.push(VariableAttribute { life, command: command.into() });
    Ok(())
}

fn check_interval(config: &mut MomConfig, value: &str) -> Result<(), &'static str> {
    let mut health = config.node.health.clone();
    health.interval = 0;
    for item in value.to_lowercase().split(',').map(str::trim) {
        match item {
            "jobstart" => health.at_job_start = true,
            "jobend" => health.at_job_end = true,
            _ => health.interval = item.parse().or(Err("a count, jobstart or jobend"))?,
        }
    }
    config.node.health = health;
    Ok(())
}
