//! How a command reports: results on stdout, and one message and an exit code on failure.

use std::{io::Write, process::ExitCode};

use serde::Serialize;
use spotlevel_config::ConfigError;
use spotlevel_engine::{cloud::CloudError, cluster::ClusterError, daemon::DaemonError};

use crate::stderr;

pub type Outcome = Result<(), Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Runtime(String),
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Runtime(_) => 1,
            Self::BadInput(_) => 2,
        })
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<CloudError> for Failure {
    fn from(error: CloudError) -> Self {
        Self::Runtime(match error.fix() {
            Some(fix) => format!("{error}\n  fix: {fix}"),
            None => error.to_string(),
        })
    }
}

impl From<ClusterError> for Failure {
    fn from(error: ClusterError) -> Self {
        Self::Runtime(error.to_string())
    }
}

impl From<DaemonError> for Failure {
    fn from(error: DaemonError) -> Self {
        match error {
            DaemonError::Cloud(error) => error.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(short = 'o', long = "output", value_enum, default_value_t)]
    pub format: Format,
}

impl Output {
    pub fn print(&self, result: &impl Serialize, table: impl FnOnce() -> String) -> Outcome {
        match self.format {
            Format::Table => print_line(table().trim_end()),
            Format::Json => print_line(
                &serde_json::to_string_pretty(result).map_err(|error| Failure::Runtime(error.to_string()))?,
            ),
        }
    }
}

/// A reader that has had enough, such as `head`, is no failure.
pub fn print_line(text: &str) -> Outcome {
    match writeln!(std::io::stdout().lock(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Failure::Runtime(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        stderr::say(&format!("warning: {warning}"));
    }
}

/// Plain columns, which survive `grep` and a paste into a ticket.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}
