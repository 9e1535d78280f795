//! Shows how far a build is: bars on a terminal, plain lines elsewhere.

use std::io::IsTerminal;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

pub(super) enum Progress {
    Silent,
    Lines,
    Bars(MultiProgress),
}

impl Progress {
    pub fn new(quiet: bool) -> Progress {
        match (quiet, std::io::stderr().is_terminal()) {
            (true, _) => Progress::Silent,
            (false, false) => Progress::Lines,
            (false, true) => Progress::Bars(MultiProgress::new()),
        }
    }

    pub fn say(&self, message: &str) {
        match self {
            Progress::Silent => {}
            Progress::Lines => eprintln!("roneo: {message}"),
            Progress::Bars(bars) => bars.suspend(|| eprintln!("roneo: {message}")),
        }
    }

    /// A bar for one target's build, which goes when it is dropped.
    pub fn start(&self, target: &str, steps: usize) -> ProgressBar {
        let Progress::Bars(bars) = self else {
            self.say(&format!("building the stencils for {target}"));
            return ProgressBar::hidden();
        };
        let style = ProgressStyle::with_template("{prefix:>12} {bar:32} {pos}/{len} {msg}");
        let bar = ProgressBar::new(steps as u64).with_style(style.expect("the template is well formed"));
        bars.add(bar.with_prefix(target.to_owned()).with_finish(ProgressFinish::AndClear))
    }
}
