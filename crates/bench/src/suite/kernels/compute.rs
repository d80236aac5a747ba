//! Kernels that stay within one core.

use std::{collections::BTreeMap, hint::black_box};

use super::{Kernel, Numbers, absorb};

const OPERATIONS: u64 = 20_000;
const KEYS: u64 = 8192;

/// Random inserts, removals and searches in an ordered map: comparisons whose outcome is hard to predict.
pub const INTEGER: Kernel = Kernel {
    name: "integer",
    unit: "Mops/s",
    reference: 9.0,
    work_per_pass: OPERATIONS as f64 / 1e6,
    result: 0x6489_7c39_1273_03b2,
    prepare: || Box::new(churn_map),
};

fn churn_map() -> u64 {
    let (mut numbers, mut map) = (Numbers::new(), BTreeMap::new());
    (0..OPERATIONS).fold(0, |digest, step| {
        let key = numbers.below(KEYS);
        let found = match numbers.below(4) {
            0 => map.remove(&key),
            1 => map.range(key..).next().map(|(_, value)| *value),
            _ => map.insert(key, step),
        };
        absorb(digest, found.unwrap_or(key))
    })
}

const BODIES: usize = 64;
const STEPS: usize = 32;

/// Gravity between bodies. It uses only operations that IEEE 754 rounds exactly, so every bit agrees everywhere.
pub const FLOAT: Kernel = Kernel {
    name: "float",
    unit: "Mpairs/s",
    reference: 190.0,
    work_per_pass: (BODIES * BODIES * STEPS) as f64 / 1e6,
    result: 0xfe92_e9e2_dd27_73e8,
    prepare: || Box::new(orbit),
};

fn orbit() -> u64 {
    const TICK: f64 = 1e-3;
    /// Keeps the pull finite between close bodies, and zero between a body and itself.
    const SOFTENING: f64 = 0.01;
    let mut numbers = Numbers::new();
    let mut coordinates = || [(); BODIES].map(|()| numbers.below(1000) as f64 / 100.0);
    let [mut x, mut y, mut z] = black_box([coordinates(), coordinates(), coordinates()]);
    let [mut vx, mut vy, mut vz] = [[0.0; BODIES]; 3];
    for _ in 0..STEPS {
        for from in 0..BODIES {
            for on in 0..BODIES {
                let (dx, dy, dz) = (x[from] - x[on], y[from] - y[on], z[from] - z[on]);
                let squared = dx * dx + dy * dy + dz * dz + SOFTENING;
                let pull = TICK / (squared * squared.sqrt());
                vx[on] += dx * pull;
                vy[on] += dy * pull;
                vz[on] += dz * pull;
            }
        }
        for body in 0..BODIES {
            x[body] += vx[body] * TICK;
            y[body] += vy[body] * TICK;
            z[body] += vz[body] * TICK;
        }
    }
    [x, y, z].as_flattened().iter().map(|value| value.to_bits()).fold(0, absorb)
}
