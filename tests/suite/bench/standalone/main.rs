//! Prints what `spotlevel bench --quick -o json` prints.

#[path = "../../../../crates/bench/src/suite/mod.rs"]
pub mod suite;

fn main() {
    let plan = suite::Plan::new(suite::Host::usable_threads(), true);
    let report = suite::run(suite::Host::describe(), plan, |_| {}).unwrap();
    println!("{}", serde_json::to_string(&report).unwrap());
}
