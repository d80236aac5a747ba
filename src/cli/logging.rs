//! Logs, on stderr.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use crate::stderr::{LogFormat, LogWriter};

#[derive(Debug, clap::Args)]
#[group(id = "logging")]
pub struct Args {
    /// How to write logs; RUST_LOG sets their level
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        env = "SPOTLEVEL_LOG_FORMAT",
        help_heading = "Logging"
    )]
    log_format: LogFormat,
}

impl Args {
    /// Commands other than the daemon say what matters in their own output, so they log only errors.
    pub fn install(&self, daemon: bool) {
        let default = if daemon { "spotlevel=info" } else { "spotlevel=error" };
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
        let format = self.log_format;
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(move || LogWriter(format))
            .with_target(false);
        match format {
            LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => logs.json().flatten_event(true).init(),
        }
    }
}
