//! The benchmark suite, results from files, and benchmark probes.

mod command;
mod console;
mod machine;
mod noise;
mod pod;
mod probes;
mod results;
mod speed;

use serde_json::{Value, json};
use spotlevel_bench::suite::{KERNELS, VERSION};

/// What a 4-vCPU machine reports if it does `multiple` times the reference in every kernel.
fn summary(instance_type: &str, multiple: f64) -> Value {
    let kernels = KERNELS.map(|it| json!({"name": it.name, "allThreads": it.reference * 4.0 * multiple}));
    let host = json!({"vcpus": 4, "instanceType": instance_type});
    json!({"suite": VERSION, "host": host, "threads": 4, "kernels": kernels, "noisy": false})
}
