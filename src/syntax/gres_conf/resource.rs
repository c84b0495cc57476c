//! What a line of gres.conf says of a resource.

use itertools::Itertools;
use nom::Parser;
use nom::character::complete::{char, one_of, u16 as index, u64 as decimal};
use nom::combinator::{all_consuming, opt};
use nom::multi::separated_list1;
use nom::sequence::preceded;

use super::{Key, Parsed, Settings};
use crate::model::{GpuType, GresName, NodeSpec, Numbers, Vendor};
use crate::syntax::request::is_gpu_mode;
use crate::syntax::values::{Word, expand, host_expressions};
use crate::syntax::{Diagnostic, Span};

const MOST_DEVICES: usize = NodeSpec::MAX_GPUS as usize;
const LONGEST_PATH: usize = 255;

#[derive(Clone, Debug)]
pub struct Resource {
    pub name: GresName,
    /// Where its files stand, or else its name.
    pub span: Span,
    pub count: u64,
    /// The files of each device; empty if the line only counts.
    pub devices: Vec<Vec<String>>,
    pub kind: Option<(GpuType, Span)>,
    pub cores: Option<(Numbers, Span)>,
    pub links: Option<Links>,
    pub vendor: Option<Vendor>,
}

/// Positions in the node's list of devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Links {
    pub own: usize,
    pub peers: Vec<usize>,
}

impl Resource {
    pub(super) fn read(
        word: &Word,
        settings: &Settings,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let name = GresName::from(name(word, "the name of a resource")?);
        if word.is("mps") || word.is("shard") {
            let warning = word.span.warning(format!("{name} is not in force: no GPU is shared"));
            return Err(warning.help("to divide a card, make MIG instances on it"));
        }
        let (devices, span) = match (settings.get(&Key::File), settings.get(&Key::MultipleFiles)) {
            (None, None) => (Vec::new(), &word.span),
            (Some(list), None) => {
                (files(list)?.into_iter().map(|it| vec![it]).collect(), &list.span)
            }
            (None, Some(list)) => (vec![files(list)?], &list.span),
            (Some(_), Some(list)) => {
                let error = list.span.error("File and MultipleFiles exclude each other");
                return Err(error.help("File lists devices, MultipleFiles the files of one"));
            }
        };
        let mut resource = Self {
            name,
            span: span.clone(),
            count: devices.len().max(1) as u64,
            devices,
            kind: None,
            cores: None,
            links: None,
            vendor: None,
        };
        match settings.get(&Key::Count).map(|count| resource.set_count(count)) {
            Some(Err(error)) if resource.devices.is_empty() => return Err(error),
            counted => problems.extend(counted.and_then(Result::err)),
        }
        if resource.name.is_gpu() {
            resource.vendor = resource.vendor_by_files(problems);
        }
        for (key, value) in settings {
            problems.extend(resource.set_detail(*key, value).err());
        }
        Ok(resource)
    }

    fn set_count(&mut self, word: &Word) -> Result<(), Diagnostic> {
        let text = word.text.to_ascii_uppercase();
        let parsed: Parsed<_> = all_consuming((decimal, opt(one_of("KMGTP")))).parse(&text);
        let count = parsed.ok().and_then(|(_, (number, suffix))| {
            let power = suffix.and_then(|it| "KMGTP".find(it)).map_or(0, |at| at + 1);
            number.checked_mul(1 << (10 * power))
        });
        let most = if self.name.is_gpu() { NodeSpec::MAX_GPUS.into() } else { 1 << 60 };
        let count = count.filter(|count| *count <= most).ok_or_else(|| {
            let error = word.is_not(&format!("a count from 0 to {most}"));
            error.help("write digits, and K, M, G, T or P for a power of 1024")
        })?;
        if !self.devices.is_empty() && count != self.count {
            let message = format!("Count={count} contradicts the files, which make {}", self.count);
            return Err(word.span.error(message).help("the files hold; remove Count"));
        }
        self.count = count;
        Ok(())
    }

    fn vendor_by_files(&self, warnings: &mut Vec<Diagnostic>) -> Option<Vendor> {
        let has = |part| self.devices.iter().flatten().any(|file| file.contains(part));
        if has("/dri/card") && !has("/dri/renderD") {
            let warning = self.span.warning("jobs compute through render nodes, not through cards");
            warnings.push(warning.help("name the files /dev/dri/renderD128 and up"));
        }
        (has("/dri/") && !has("/nvidia")).then_some(Vendor::Amd)
    }

    fn set_detail(&mut self, key: Key, word: &Word) -> Result<(), Diagnostic> {
        let placed = word.span.clone();
        match key {
            Key::Type | Key::File | Key::MultipleFiles | Key::Cores | Key::Links
                if !self.name.is_gpu() =>
            {
                let message = format!("{} is only counted: its {key} is not in force", self.name);
                return Err(placed.warning(message).help("only GPUs are handed out one by one"));
            }
            Key::Type => self.kind = Some((kind(word)?, placed)),
            Key::Cores => self.cores = Some((cores(word)?, placed)),
            Key::Links if self.count != 1 => {
                let error = placed.error("Links describes one device, but the line has more");
                return Err(error.help("give each GPU a line of its own"));
            }
            Key::Links => self.links = Some(links(word)?),
            Key::Flags => self.set_flags(word)?,
            _ => {}
        }
        Ok(())
    }

    fn set_flags(&mut self, list: &Word) -> Result<(), Diagnostic> {
        let mut idle = Vec::new();
        for flag in list.split(&[',']) {
            match flag.text.to_lowercase().as_str() {
                "nvidia_gpu_env" => self.vendor = Some(Vendor::Nvidia),
                "amd_gpu_env" => self.vendor = Some(Vendor::Amd),
                // These ask for what holds anyway.
                "countonly" | "explicit" => {}
                _ => idle.push(flag.text),
            }
        }
        let message = format!("the flag {} is not in force", idle.join(", "));
        let warning = list.span.warning(message).help("nvidia_gpu_env and amd_gpu_env are");
        if idle.is_empty() { Ok(()) } else { Err(warning) }
    }
}

/// One that a job's request can spell.
fn name<'a>(word: &'a Word, what: &str) -> Result<&'a str, Diagnostic> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if word.text.chars().all(fits) && word.text.contains(char::is_alphabetic) {
        return Ok(&word.text);
    }
    Err(word.is_not(what).help("write letters, digits and _ - ., with at least one letter"))
}

fn kind(word: &Word) -> Result<GpuType, Diagnostic> {
    if is_gpu_mode(&word.text) {
        let error = word.span.error(format!("in a request, gpu:{} is a GPU mode", word.text));
        return Err(error.help("give the type another name"));
    }
    name(word, "a GPU type").map(Into::into)
}

fn files(list: &Word) -> Result<Vec<String>, Diagnostic> {
    let form = "write a path or a range, as in /dev/nvidia0 or /dev/nvidia[0,2-3]";
    let mut files = Vec::new();
    for item in host_expressions(list) {
        if let Some((node, path)) = item.text.split_once(":/").filter(|it| !it.0.contains('/')) {
            let error = item.span.error(format!(
                "a node can offer only its own devices, and {} names one of {node}",
                item.text
            ));
            return Err(error.help(format!("write NodeName={node} Name=gpu File=/{path}")));
        }
        let is_path = item.text.starts_with('/') && item.text.len() <= LONGEST_PATH;
        let paths = expand(&item.text, MOST_DEVICES - files.len()).filter(|_| is_path);
        let what = format!("the full path of up to {MOST_DEVICES} device files");
        files.extend(paths.ok_or_else(|| item.is_not(&what).help(form))?);
    }
    if files.is_empty() { Err(list.is_not("a device file").help(form)) } else { Ok(files) }
}

/// `0-5,12`, as gres.conf and the kernel list cores.
pub fn numbers(text: &str) -> Option<Numbers> {
    let run = (index, opt(preceded(char('-'), index))).map(|(a, b)| a..=b.unwrap_or(a));
    let parsed: Parsed<_> = all_consuming(separated_list1(char(','), run)).parse(text);
    let (_, runs) = parsed.ok()?;
    let size: usize = runs.iter().map(ExactSizeIterator::len).sum();
    let is_sound = size <= NodeSpec::MAX_CORES as usize && !runs.iter().any(|run| run.is_empty());
    is_sound.then(|| runs.into_iter().flatten().map(u32::from).collect())
}

fn cores(word: &Word) -> Result<Numbers, Diagnostic> {
    let bare = word.text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    numbers(bare.unwrap_or(&word.text)).ok_or_else(|| {
        word.is_not("a list of cores").help("write numbers and rising ranges, as in 0-5,12-17")
    })
}

fn links(word: &Word) -> Result<Links, Diagnostic> {
    let counts: Option<Vec<i32>> = word.text.split(',').map(|it| it.parse().ok()).collect();
    let links = counts.and_then(|counts| {
        let own = counts.iter().positions(|count| *count < 0).exactly_one().ok()?;
        Some(Links { own, peers: counts.iter().positions(|count| *count > 0).collect() })
    });
    let help = "write a count for each GPU of the node, and -1 for this one: 2,-1,0,0";
    links.ok_or_else(|| word.is_not("a list of links").help(help))
}
