//! Kernels that do what servers do to bytes, through the libraries that servers use.

use std::hint::black_box;

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use zlib_rs::{DeflateConfig, InflateConfig};

use super::{Kernel, Numbers, Pass, absorb};

const TEXT_BYTES: usize = 128 * 1024;
const ORDERS: u64 = 500;

/// Deflates text at the default level and inflates it again.
pub const COMPRESSION: Kernel = Kernel {
    name: "compression",
    unit: "MB/s",
    reference: 35.0,
    work_per_pass: TEXT_BYTES as f64 / 1e6,
    result: 0xaf4e_a1de_71fe_478c,
    prepare: compression,
};

fn compression() -> Pass {
    let text = text();
    let (mut packed, mut unpacked) = (vec![0; zlib_rs::compress_bound(TEXT_BYTES)], vec![0; TEXT_BYTES]);
    Box::new(move || {
        let (packed, _) = zlib_rs::compress_slice(&mut packed, black_box(&text), DeflateConfig::default());
        let (unpacked, _) = zlib_rs::decompress_slice(&mut unpacked, packed, InflateConfig::default());
        // The round trip is checked, since the packed bytes may differ with the CPU's extensions.
        digest_of(unpacked)
    })
}

pub const HASHING: Kernel = Kernel {
    name: "hashing",
    unit: "MB/s",
    reference: 260.0,
    work_per_pass: TEXT_BYTES as f64 / 1e6,
    result: 0x976f_20b5_e56a_ac1d,
    prepare: hashing,
};

fn hashing() -> Pass {
    let text = text();
    Box::new(move || digest_of(digest::digest(&digest::SHA256, black_box(&text)).as_ref()))
}

/// Writes records as JSON and reads them back.
pub const JSON: Kernel = Kernel {
    name: "json",
    unit: "krecords/s",
    reference: 330.0,
    work_per_pass: ORDERS as f64 / 1e3,
    result: 0xd530_50f9_6516_f257,
    prepare: json,
};

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
    customer: String,
    paid: bool,
    note: Option<String>,
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    name: String,
    count: u64,
    price: f64,
}

fn json() -> Pass {
    let mut numbers = Numbers::new();
    let orders: Vec<Order> = (0..ORDERS).map(|_| order(&mut numbers)).collect();
    let mut written = Vec::new();
    Box::new(move || {
        written.clear();
        let read = serde_json::to_writer(&mut written, black_box(&orders))
            .and_then(|()| serde_json::from_slice::<Vec<Order>>(&written));
        let items = black_box(&read).iter().flatten().flat_map(|order| &order.items);
        items.map(|item| item.price.to_bits() ^ item.count ^ item.name.len() as u64).fold(0, absorb)
    })
}

fn order(numbers: &mut Numbers) -> Order {
    let item = |numbers: &mut Numbers| Item {
        name: word(numbers),
        count: numbers.below(20),
        price: numbers.below(100_000) as f64 / 100.0,
    };
    Order {
        id: numbers.below(1 << 32),
        customer: format!("{} {}", word(numbers), word(numbers)),
        paid: numbers.below(2) == 0,
        note: (numbers.below(3) == 0).then(|| format!("\"{}\"\n{}", word(numbers), word(numbers))),
        items: (0..=numbers.below(6)).map(|_| item(numbers)).collect(),
    }
}

fn word(numbers: &mut Numbers) -> String {
    (0..3 + numbers.below(8)).map(|_| char::from(b'a' + numbers.below(26) as u8)).collect()
}

/// Words of which a few are common and many rare, so that it compresses about as prose does.
fn text() -> Vec<u8> {
    const WORDS: u64 = 2000;
    let mut numbers = Numbers::new();
    let words: Vec<String> = (0..WORDS).map(|_| word(&mut numbers) + " ").collect();
    let pick = || {
        let commonest = numbers.below(WORDS) + 1;
        words[numbers.below(commonest) as usize].bytes()
    };
    std::iter::repeat_with(pick).flatten().take(TEXT_BYTES).collect()
}

fn digest_of(bytes: &[u8]) -> u64 {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).fold(0, absorb)
}
