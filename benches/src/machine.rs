//! What Linux says of the processor, and of this process's memory.

pub(crate) fn description() -> String {
    let model = field("/proc/cpuinfo", "model name");
    let model = model.as_deref().unwrap_or("An unknown processor");
    let warning = match cfg!(debug_assertions) {
        true => " This is a debug build: its timings mean nothing.",
        false => "",
    };
    format!("{model}, {} cores.{warning}", cores())
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How long this thread has run, whatever else the processor has done meanwhile.
pub(crate) fn thread_time() -> Option<std::time::Duration> {
    let text = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    let nanos = text.split(' ').next()?.parse().ok().filter(|it| *it > 0)?;
    Some(std::time::Duration::from_nanos(nanos))
}

pub(crate) fn resident_megabytes() -> Option<f64> {
    megabytes("VmRSS")
}

pub(crate) fn peak_megabytes() -> Option<f64> {
    megabytes("VmHWM")
}

fn megabytes(name: &str) -> Option<f64> {
    let value = field("/proc/self/status", name)?;
    let kibibytes: f64 = value.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().into())
}
